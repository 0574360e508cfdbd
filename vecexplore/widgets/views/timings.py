"""Timings: every run so far. It belongs to the explorer, and not to one stage."""

from collections.abc import Sequence

from vecexplore.render.markup import note
from vecexplore.tracing.sweep import Row


def draw(rows: Sequence[Row]) -> str:
    if not rows:
        return note(
            "Nothing has been timed yet. Press Run to compile this stage, check its output and time"
            " it. Then change the width or the stage and run again: the times collect in one plot."
        )
    from vecexplore.render.timings import timings_body  # matplotlib is slow to load

    return f'<div class="vx-scroll">{timings_body(rows)}</div>'
