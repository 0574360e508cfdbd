"""Lanes: which thread holds or touches each element of the selection."""

from html import escape

from xdsl.ir import Operation, SSAValue

from vecexplore.analysis.keys import definer
from vecexplore.analysis.lanes import Layout, Observation
from vecexplore.analysis.memory import Access
from vecexplore.dialects.types import size_of
from vecexplore.errors import Error, InputError, Unsupported
from vecexplore.ir.locations import op_name
from vecexplore.render.lanes import lanes_html
from vecexplore.render.markup import bar, menu, note, problem
from vecexplore.render.syntax import highlight
from vecexplore.widgets.facts import ONE_THREAD, Facts, Request

MAX_ELEMENTS = 300_000
MAX_ENTRIES = 200


def _entries(facts: Facts, accesses: list[Access]) -> dict[str, str]:
    """The accesses to choose from, or the values of a stage that has none."""
    keys, entries = facts.keys, {}
    for access in reversed(accesses[:MAX_ENTRIES]):
        verb = "load from" if access.kind == "load" else "store to"
        words = f"{access.space} {verb} {keys.name(access.buffer)}"
        entries[keys.of_access(access)] = f"line {keys.line(access.operation)}: {words}"
    if entries:
        return dict(reversed(entries.items()))
    held = [value for value in facts.watch()[0].recording.holdings if value in keys.values]
    return {keys.values[value]: keys.name(value) for value in held[:MAX_ENTRIES]}


def _elements(seen: Observation, target: SSAValue | Operation) -> int:
    if isinstance(target, Operation):
        trips = seen.recording.touches.get(target, [[]])
        return max((touch.cells.size for touch in trips[0]), default=0)
    holdings = seen.recording.holdings.get(target)
    return abs(size_of(target.type)) * len(holdings[0].lanes) if holdings else 0


def _layout(seen: Observation, target: SSAValue | Operation, key: str, trip: int) -> Layout:
    if (count := _elements(seen, target)) > MAX_ELEMENTS:
        raise Unsupported(
            f"this has {count:,} elements over all its threads, and Lanes draws up to"
            f" {MAX_ELEMENTS:,}. Choose a smaller size, a later stage or another value."
        )
    operand = key.partition("/")[2]
    which = int(operand) if operand.isdecimal() else None
    try:
        return seen.layout(target, trip, which)
    except InputError:  # the trip or the operand was chosen on another stage
        return seen.layout(target)


def _source_line(facts: Facts, target: SSAValue | Operation) -> str:
    op = target if isinstance(target, Operation) else definer(target)
    line = facts.stage.text.split("\n")[facts.keys.line(op) - 1].strip()
    return f'<div class="vx-source" title="{escape(line[:400])}">{highlight(line)}</div>'


def draw(request: Request) -> str:
    facts, keys = request.facts, request.facts.keys
    seen, accesses = facts.watch()
    entries = _entries(facts, accesses)
    first = next((keys.of_access(a) for a in accesses if a.space == "global"), None)
    key = request.selection if keys.find(request.selection) else first or next(iter(entries), "")
    if (target := keys.find(key)) is None:
        return note("This stage holds no values and touches no memory.")
    entries.setdefault(key, f"{key}: {op_name(target)}" if isinstance(target, Operation) else key)
    controls = [menu("Show", "selection", entries, key)]
    try:
        layout = _layout(seen, target, key, request.number("trip") or 0)
    except Error as error:
        return bar(*controls) + problem(str(error))
    if layout.trips > 1:
        trips = {str(trip): str(trip) for trip in range(layout.trips)}
        controls.append(menu("Loop trip", "trip", trips, str(layout.trip)))
    where = ONE_THREAD if facts.stage.one_thread else "These are the threads of block 0."
    name = keys.name(layout.buffer) if layout.buffer else None
    header = bar(*controls, f"<span>{where}</span>") + _source_line(facts, target)
    return header + lanes_html(layout, name)
