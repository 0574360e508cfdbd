"""Each kind of fault shows at its op, and no view goes blank."""

import re

import pytest

import vecexplore as vx
from tests.widgets.kernels import FAULTS, faulty
from tests.widgets.test_explorer import shown


def line_with(explorer, words):
    return next(n for n, text in enumerate(explorer.stage.text.split("\n"), 1) if words in text)


def marked_lines(html):
    rows = re.findall(r'<div class="vx-row vx-faulty">.*?<div class="vx-fault"', html)
    return [int(re.search(r'data-v="line (\d+)"', row)[1]) for row in rows]


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_at_its_op_in_every_stage_and_view(kind):
    text, words = FAULTS[kind]
    explorer = vx.explore(text, "cse,canonicalize")
    for explorer.index in range(3):
        line, html = line_with(explorer, words), shown(explorer, "Diff")
        assert marked_lines(html)[-1] == line and f"Fault: {kind}." in html
    explorer.index = 0
    for tab, sign in (("Graph", "<svg"), ("Lanes", "thread 0"), ("Memory", "vx-addresses")):
        html = shown(explorer, tab)
        assert f"Fault: {kind}, at line {line_with(explorer, words)} " in html
        assert sign in html and "vx-problem" not in html


def test_a_race_shows_both_ops_by_their_lines_in_the_stage():
    explorer = vx.explore(FAULTS["race"][0], "")
    html = shown(explorer, "Diff")
    write, read = line_with(explorer, "memref.store %first"), line_with(explorer, "%bad = ")
    assert marked_lines(html) == [write, read]
    assert (
        f"element [32] of %tile: thread 32 of block 0 writes it (memref.store at line {write}),"
        f" and thread 0 of block 0 reads it (memref.load at line {read})"
    ) in html


def test_a_fault_past_the_first_page_opens_on_its_page():
    filler = "".join(f"%v{n} = arith.addf %first, %first : f32\n" for n in range(450))
    explorer = vx.explore(faulty(filler + "%q = arith.divui %c1, %tx : index"), "")
    assert marked_lines(shown(explorer, "Diff")) == [line_with(explorer, "%q = ")]
