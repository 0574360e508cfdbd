from IPython.core.interactiveshell import InteractiveShell

from tests.test_cli import TWICE


def test_the_cell_magic_explores_its_cell():
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "vecexplore")
    explorer = shell.run_cell_magic("vecexplore", "--set width=2", TWICE)
    assert "vector<2xf32>" in explorer.trace[-1].text
    error = shell.run_cell(
        f"%%vecexplore\n{TWICE.replace('linalg.add', 'linalg.ad')}"
    ).error_in_exec
    assert (error.file, error.line) == ("<cell>", 3)
    InteractiveShell.clear_instance()
