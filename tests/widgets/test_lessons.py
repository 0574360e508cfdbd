import nbformat
from nbclient import NotebookClient

from tests.widgets.lab import ROOT

FIRST = ROOT / "notebooks" / "01-first-kernel.ipynb"


def test_the_first_lesson_opens_on_the_explorer_and_stores_no_output():
    code = [cell for cell in nbformat.read(FIRST, 4).cells if cell.cell_type == "code"]
    assert 'vx.explore("row-sum", width=4)' in code[0].source
    assert not any(cell.outputs for cell in code)


def test_the_first_lesson_runs_and_marks_its_exercise():
    notebook = nbformat.read(FIRST, 4)
    answers = ["[5], 2", "range(8), 2", "range(40, 48), 1", "range(40, 48), 2"]
    notebook.cells += [nbformat.v4.new_code_cell(f"print(mark({each}))") for each in answers]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT}}).execute()
    marks = [cell.outputs[0].text for cell in notebook.cells[-4:]]
    assert [mark.startswith("Correct") for mark in marks] == [False, False, False, True]
    assert len(set(marks)) == 4
