"""Diff: the IR before and after the pass."""

from vecexplore.render.diff import diff_html, text_html
from vecexplore.widgets.facts import Request


def draw(request: Request) -> str:
    stage, diff, start = request.facts.stage, request.facts.diff, request.number("start")
    if stage.changed:
        return diff_html(diff, start, request.fault)
    if stage.previous is not None:
        return text_html(diff, "This pass changed nothing. The IR is still:", start, request.fault)
    more = " Press <b>Next</b> to see what the first pass does to it." * (len(stage.trace) > 1)
    return text_html(diff, f"<span>This is the input.{more}</span>", start, request.fault)
