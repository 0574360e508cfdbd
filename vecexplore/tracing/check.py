"""Runs every stage of a trace and names the first that differs from the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vecexplore.errors import Error, InputError, KernelFault, Unsupported
from vecexplore.rewrite.passes import TextPass
from vecexplore.tracing.agreement import Mismatch
from vecexplore.tracing.blame import Blame, blame
from vecexplore.tracing.columns import stage_lines
from vecexplore.tracing.trials import Trial, trials_of

if TYPE_CHECKING:
    from vecexplore.tracing.stage import Stage
    from vecexplore.tracing.trace import Trace

BAD = {"wrong": "is wrong", "fault": "faults", "failed": "fails"}


@dataclass(frozen=True)
class Verdict:
    index: int
    name: str
    status: str
    """`correct`, `wrong`, `fault`, `failed`, or `unchecked`, which never counts as correct."""
    reason: str = ""
    fault: KernelFault | None = field(default=None, compare=False)
    mismatch: Mismatch | None = field(default=None, compare=False, repr=False)
    trial: Trial | None = field(default=None, compare=False, repr=False)
    """The one on which it is wrong or faults."""


@dataclass(frozen=True)
class Check:
    stages: list[Verdict]
    trace: "Trace" = field(compare=False)
    blames: bool = True

    @property
    def ok(self) -> bool:
        return all(verdict.status == "correct" for verdict in self.stages)

    @property
    def first_bad(self) -> int | None:
        """The first stage that is wrong, faults, or whose pass failed."""
        return next((v.index for v in self.stages if v.status in BAD), None)

    @cached_property
    def blame(self) -> Blame | None:
        """The rewrite and the element behind `first_bad`. None if no pass is to blame."""
        if not self.first_bad or not self.blames:
            return None
        bad = self.stages[self.first_bad]
        return blame(self.trace[bad.index], bad.trial, bad.fault or bad.mismatch)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = stage_lines((v.index, self.trace[v.index].title, v.status) for v in self.stages)
        return "\n".join(filter(None, [self._conclusion(), str(self.blame or ""), *rows]))

    def _conclusion(self) -> str:
        if self.ok:
            count = len(self.stages)
            return f"All {count} stages give the same answer." if count > 1 else "The input runs."
        if self.first_bad is None:
            first = next(v for v in self.stages if v.status == "unchecked")
            return f"{self._call(first)} could not be checked: {first.reason}"
        bad = self.stages[self.first_bad]
        if bad.index == 0:
            return f"The input itself faults, so no pass is to blame: {bad.reason}"
        said = f"{self._call(bad)} is the first that {BAD[bad.status]}: {bad.reason}"
        before = self.stages[bad.index - 1]
        if before.status == "unchecked" and bad.status != "failed":
            said += f"\n{self._call(before)} could not be checked, so the mistake may be older."
        return said

    def _call(self, verdict: Verdict) -> str:
        return f"Stage {verdict.index} ({self.trace[verdict.index].title})"


def check(trace: "Trace", given: Sequence[Any] = (), blames: bool = True) -> Check:
    return Check(list(verdicts(trace, given)), trace, blames)


def verdicts(trace: "Trace", given: Sequence[Any] = ()) -> Iterator[Verdict]:
    """One verdict for each stage, as it is reached."""
    trials: list[Trial] = []
    try:
        trials, last = trials_of(trace, given), Verdict(0, "input", "correct")
    except (KernelFault, Unsupported) as error:
        last = _stopped(trace[0], error)
    yield last
    for stage in trace[1:]:
        if stage.failed:
            last = Verdict(stage.index, stage.name, "failed", stage.problem)
        elif stage.problem or not trials:
            reason = stage.problem or "the input gives no answer to compare"
            last = Verdict(stage.index, stage.name, "unchecked", reason)
        elif stage.rewrite_count or stage.changed:
            last = judge(stage, trials)
        yield (last := replace(last, index=stage.index, name=stage.name))


def judge(stage: "Stage", trials: Sequence[Trial]) -> Verdict:
    for trial in trials:
        try:
            if found := trial.of(stage):
                return Verdict(stage.index, stage.name, "wrong", str(found), None, found, trial)
        except (KernelFault, Unsupported, InputError) as error:
            # Another program may have turned the function into one of a kind that we cannot run.
            if isinstance(error, InputError) and not isinstance(stage.step, TextPass):
                return Verdict(stage.index, stage.name, "wrong", str(error), trial=trial)
            return replace(_stopped(stage, error), trial=trial)
    return Verdict(stage.index, stage.name, "correct")


def _stopped(stage: "Stage", error: Error) -> Verdict:
    if isinstance(error, KernelFault):
        return Verdict(stage.index, stage.name, "fault", str(error), error)
    return Verdict(stage.index, stage.name, "unchecked", str(error))
