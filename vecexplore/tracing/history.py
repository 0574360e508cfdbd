"""A value through the stages: back to the line of the input, and on to what it becomes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from vecexplore.analysis.diff import diff
from vecexplore.analysis.keys import Keys, definer
from vecexplore.errors import Place
from vecexplore.ir.locations import op_name, place_of
from vecexplore.rewrite.lineage import Lineage, Thing
from vecexplore.tracing.columns import stage_lines

if TYPE_CHECKING:
    from vecexplore.tracing.stage import Stage


class Sighting(NamedTuple):
    stage: int
    stage_name: str
    name: str
    """The value's, as in the stage's text, or `line 12` for an op that has no result."""
    op: str
    line: int
    text: str
    """That line of the stage's text."""
    new: bool
    """Whether this stage's pass made it, or put it in the other's place."""


@dataclass(frozen=True)
class History(Sequence[Sighting]):
    """One sighting for each stage that has the value or what stands for it, in order."""

    sightings: list[Sighting]
    source: Place | None
    """The line of the input that it comes from."""
    ends: str
    """The pass that removes it, if one does."""

    def __len__(self) -> int:
        return len(self.sightings)

    def __getitem__(self, index: Any) -> Any:
        return self.sightings[index]

    def __repr__(self) -> str:
        lines = [f"from {self.source}"] if self.source else []
        lines += stage_lines(
            (each.stage, each.stage_name, f"line {each.line:<4} {each.text}")
            for each in self.sightings
            if each.new or each is self.sightings[0]
        )
        return "\n".join([*lines, *[f"removed by {self.ends}"] * bool(self.ends)])


def _op_of(thing: Thing) -> Operation | None:
    return thing if isinstance(thing, Operation) else definer(thing)


def _chief(op: Operation) -> Thing:
    return op.results[0] if op.results else op


def _lineage(stage: "Stage") -> Lineage:
    """A step that works on text leaves no record, so the two texts are matched line by line."""
    assert stage.previous is not None
    if stage.outcome.lineage is None:
        old, new, kept = Keys(stage.previous.listing), Keys(stage.listing), {}
        changes = diff(stage.previous.text, stage.text)
        rows = (row for row in changes.rows if row.before and row.after)
        lines = [(f"line {row.before.number}", f"line {row.after.number}") for row in rows]  # type: ignore[union-attr]
        for before, after in [*changes.renamed.items(), *lines]:
            if (was := old.find(before)) and (now := new.find(after)):
                kept[was] = now
        stage.outcome.lineage = Lineage(kept, {}, {})
    return stage.outcome.lineage


def _likest(op: Operation | None, candidates: Iterable[Operation]) -> Thing | None:
    """The last of those most like `op`, if one has its place or its result's name."""
    if op is None:
        return None
    hint, place = getattr(_chief(op), "name_hint", None), place_of(op)

    def likeness(other: Operation) -> tuple[bool, ...]:
        named = hint is not None and getattr(_chief(other), "name_hint", None) == hint
        placed, alike = place is not None and place_of(other) == place, other.name == op.name
        hints = named and not _is_glue(other), alike, bool(other.results) == bool(op.results)
        return (named and alike) or placed, named and alike, *hints, not _is_glue(other)

    best = max(reversed(list(candidates)), key=likeness, default=None)
    return _chief(best) if best is not None and likeness(best)[0] else None


def _is_glue(op: Operation) -> bool:
    return op.name == "arith.constant" or op.has_trait(IsTerminator, value_if_unregistered=False)


def earlier(stage: "Stage", thing: Thing) -> tuple[Thing | None, bool]:
    """What it is or came from in the stage before, and whether the pass had a hand in that."""
    assert stage.previous is not None
    lineage, op = _lineage(stage), _op_of(thing)
    for pairs in (lineage.kept, lineage.replaced):
        if was := next((old for old, new in pairs.items() if new is thing), None):
            return was, pairs is not lineage.kept
    shown = stage.previous.listing.lines
    if op is None or (maker := lineage.makers.get(op)) is None:
        return _likest(op, shown), True
    # A pattern may match one op and remake others, so a namesake elsewhere comes first.
    hint = getattr(thing, "name_hint", None)
    gone = (o for o in shown if o not in lineage.kept and o.name == op.name and o.results)
    namesakes = (each for each in gone if hint and each.results[0].name_hint == hint)
    inside = [each for each in maker.walk() if each in shown]
    found = _likest(op, [*namesakes, *inside]) or _likest(op, shown)
    return found or _chief(maker), True


def later(stage: "Stage", thing: Thing) -> tuple[Thing | None, bool]:
    """What `thing`, of the stage before, is or became in this one."""
    lineage, op = _lineage(stage), _op_of(thing)
    if thing in lineage.kept:
        return lineage.kept[thing], False
    if isinstance(thing, SSAValue) and thing in lineage.replaced:
        return lineage.replaced[thing], True
    old = set(lineage.kept.values())
    return _likest(op, (each for each in stage.listing.lines if each not in old)), True


def _sighting(stage: "Stage", thing: Thing, new: bool) -> Sighting:
    op = _op_of(thing)
    line = stage.line_of(op)
    name = stage.keys.values.get(thing, "") if isinstance(thing, SSAValue) else f"line {line}"
    text = stage.text.split("\n", line)[line - 1].strip()
    return Sighting(stage.index, stage.name, name, op_name(op) if op else "", line, text, new)


def _backwards(stage: "Stage", thing: Thing) -> Iterator[tuple["Stage", Thing, bool]]:
    while stage.previous is not None:
        was, new = earlier(stage, thing)
        yield stage, thing, new
        if was is None:
            return
        stage, thing = stage.previous, was
    yield stage, thing, False


def history_of(stage: "Stage", thing: Thing) -> History:
    steps, ends = list(_backwards(stage, thing))[::-1], ""
    for after in stage.trace[stage.index + 1 :] if stage.rewrite is None else ():
        now, new = later(after, steps[-1][1])
        if now is None:
            ends = "" if after.problem else after.name
            break
        steps.append((after, now, new))
    return History([_sighting(*step) for step in steps], place_of(_op_of(steps[0][1])), ends)
