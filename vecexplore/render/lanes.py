"""A layout as a grid of elements, each coloured and labelled by the thread that holds it."""

from collections.abc import Iterator, Sequence
from html import escape
from math import prod

import numpy as np

from vecexplore.analysis.lanes import Coordinate, Layout
from vecexplore.render.markup import bar, counted, note

COLUMNS = 32
CONTEXT_LINES = 16
"""A buffer of at most this many lines is drawn whole. Of a larger one, only the lines in use."""
MAX_LINES = 64
MAX_CELLS = COLUMNS * MAX_LINES
LEGEND_THREADS = 4
NAMED_OWNERS = 4

Line = tuple[Coordinate, int]
"""All of a coordinate but its last part, and the first column."""


def _paint(thread: int) -> str:
    """Neighbours get far-apart hues, by the golden angle."""
    return f'data-t="{thread}" style="--hue:{(210 + thread * 137.5) % 360:.0f}"'


def _element(name: str, coordinate: Sequence[object]) -> str:
    return f"{name}[{', '.join(map(str, coordinate))}]"


def _elements(name: str, registers: Sequence[Coordinate | None]) -> str:
    """In NumPy's notation where they fill a box."""
    held = list({coordinate for coordinate in registers if coordinate is not None})
    spans = [(min(axis), max(axis) + 1) for axis in zip(*held)]
    if held and prod(high - low for low, high in spans) == len(held):
        return _element(name, [low if high == low + 1 else f"{low}:{high}" for low, high in spans])
    return f"{counted(len(held), 'element')} of {name}"


def _number(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _cell(layout: Layout, name: str, coordinate: Coordinate) -> str:
    owners = layout.owners(coordinate)
    if not owners:
        return "<td></td>"
    thread, register = owners[0]
    words = [f"thread {t}, register {r}" for t, r in owners[:NAMED_OWNERS]]
    if len(owners) > NAMED_OWNERS:
        words.append(f"and {len(owners) - NAMED_OWNERS} more")
    if layout.values:
        words.append(f"value {_number(layout.values[thread][register])}")
    tip = escape(f"{_element(name, coordinate)}: {'; '.join(words)}")
    shared = any(other != thread for other, _ in owners)
    style = ' class="vx-shared"' * shared
    return f'<td {_paint(thread)}{style} data-tip="{tip}">{thread}{"+" * shared}</td>'


def _lines(layout: Layout) -> list[Line]:
    *outer, columns = layout.shape or (1,)
    starts = range(0, columns, COLUMNS)
    if prod(outer) * len(starts) <= CONTEXT_LINES:
        return [(row, start) for row in np.ndindex(*outer) for start in starts]
    held = (at or (0,) for registers in layout.lanes for at in registers if at is not None)
    return sorted({(at[:-1], at[-1] - at[-1] % COLUMNS) for at in held})


def _buffer_grid(layout: Layout, name: str) -> str:
    lines, columns = _lines(layout), (layout.shape or (1,))[-1]
    wraps = columns > COLUMNS
    head = "".join(f"<th>{'+' * wraps}{n}</th>" for n in range(min(columns, COLUMNS)))
    rows = [f"<tr><th></th>{head}</tr>"]
    for row, start in lines[:MAX_LINES]:
        span = range(start, min(columns, start + COLUMNS))
        label = _element(name, [*row, f"{start}:{span.stop}" if wraps else ":"])
        cells = "".join(_cell(layout, name, (*row, n) if layout.shape else ()) for n in span)
        rows.append(f"<tr><th>{escape(label)}</th>{cells}</tr>")
    html = f'<table class="vx-grid">{"".join(rows)}</table>'
    if len(lines) > MAX_LINES:
        return html + note(f"These are the first {MAX_LINES} of the {len(lines):,} rows in use.")
    if len(lines) * COLUMNS < prod(layout.shape):
        size = "×".join(map(str, layout.shape))
        return html + note(
            f"{name} is {size}. The parts that these threads leave alone are not drawn."
        )
    return html


def _register_grid(layout: Layout, busy: Sequence[int]) -> str:
    """For a value that lies in no buffer: each thread, with the numbers in its registers."""
    registers = len(layout.lanes[busy[0]])
    shown = busy[: max(1, MAX_CELLS // max(registers, 2))]
    boxes = []
    for thread in shown:
        numbers = layout.values[thread][:MAX_CELLS] if layout.values else []
        cells = "".join(
            f'<span data-tip="thread {thread}, register {register}">{_number(number)}</span>'
            for register, number in enumerate(numbers)
        )
        boxes.append(f"<div {_paint(thread)}><small>thread {thread}</small>{cells}</div>")
    rest = note(f"These are the first {len(shown):,} of {len(busy):,} threads.")
    return f'<div class="vx-registers">{"".join(boxes)}</div>' + rest * (len(shown) < len(busy))


def _legend(layout: Layout, name: str | None, busy: Sequence[int]) -> Iterator[str]:
    for thread in busy[:LEGEND_THREADS]:
        held = f": <code>{escape(_elements(name, layout.lanes[thread]))}</code>" if name else ""
        swatch = f'<i class="vx-swatch" {_paint(thread)}></i>'
        yield f'<span class="vx-key">{swatch}<span>thread {thread}{held}</span></span>'
    if len(busy) > LEGEND_THREADS:
        yield f"<span>… {len(busy):,} threads in all</span>"


def lanes_html(layout: Layout, buffer_name: str | None) -> str:
    """`buffer_name` is what the IR calls the layout's buffer, if it has one."""
    busy = [thread for thread, registers in enumerate(layout.lanes) if registers]
    if not busy:
        return note("No thread of the first block gets here, or this op holds no data.")
    if buffer_name is None:
        grid, hint = _register_grid(layout, busy), "Each box is a thread, with its registers."
    else:
        grid = _buffer_grid(layout, buffer_name)
        hint = "Each square is an element, with the number of its thread"
        hint += "; + means that others have it too." if "vx-shared" in grid else "."
    readout = f'<p class="vx-note vx-readout">{hint} Point at one for its thread and register.</p>'
    return (
        bar(*_legend(layout, buffer_name, busy)) + readout + f'<div class="vx-scroll">{grid}</div>'
    )
