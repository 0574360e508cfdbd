"""Runs every stage of a trace and names the first that differs from the input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vecexplore.errors import KernelFault, Unsupported
from vecexplore.tracing.agreement import Execution, difference, longest_sum

if TYPE_CHECKING:
    from vecexplore.tracing.stage import Stage
    from vecexplore.tracing.trace import Trace


@dataclass(frozen=True)
class Verdict:
    index: int
    name: str
    status: str
    """`correct`, `wrong`, `fault`, or `unchecked`, which never counts as correct."""
    reason: str = ""
    fault: KernelFault | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Check:
    stages: list[Verdict]

    @property
    def ok(self) -> bool:
        return all(verdict.status == "correct" for verdict in self.stages)

    @property
    def first_bad(self) -> int | None:
        """The first stage that is wrong or faults."""
        return next((v.index for v in self.stages if v.status in ("wrong", "fault")), None)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [f"{v.index:>2}  {v.name:<22}{v.status}" for v in self.stages]
        return "\n".join([self._conclusion(), *rows])

    def _conclusion(self) -> str:
        if self.ok:
            count = len(self.stages)
            return f"All {count} stages give the same answer." if count > 1 else "The input runs."
        if self.first_bad is None:
            first = next(v for v in self.stages if v.status == "unchecked")
            return f"Stage {first.index} ({first.name}) could not be checked: {first.reason}"
        bad = self.stages[self.first_bad]
        if bad.index == 0:
            return f"The input itself faults, so no pass is to blame: {bad.reason}"
        verb = "faults" if bad.status == "fault" else "is wrong"
        return f"Stage {bad.index} ({bad.name}) is the first that {verb}: {bad.reason}"


def check(trace: "Trace", given: Sequence[Any] = ()) -> Check:
    return Check(list(verdicts(trace, given)))


def verdicts(trace: "Trace", given: Sequence[Any] = ()) -> Iterator[Verdict]:
    """One verdict for each stage, as it is reached."""
    trials: list[tuple[list[np.ndarray], Execution]] = []

    def baseline(stage: "Stage") -> None:
        for inputs in _input_sets(trace, given):
            trials.append((inputs, stage.execute(inputs, "reference")[0]))

    def compare(stage: "Stage") -> str | None:
        for inputs, expected in trials:
            terms = longest_sum(trace[0].module, inputs)
            if problem := difference(
                expected, stage.execute(inputs, "reference")[0], inputs, terms
            ):
                return problem
        return None

    yield (first := (last := _judge(trace[0], baseline)))
    for stage in trace[1:]:
        if first.status != "correct":
            yield Verdict(
                stage.index, stage.name, "unchecked", "the input gives no answer to compare"
            )
        elif not stage.rewrite_count:
            yield (last := replace(last, index=stage.index, name=stage.name))
        else:
            yield (last := _judge(stage, compare))


def _input_sets(trace: "Trace", given: Sequence[Any]) -> list[list[np.ndarray]]:
    if given or not trace[0].entry.args:
        return [trace[0].arguments(given)]
    return [trace.example, trace.inputs(reals=True)]


def _judge(stage: "Stage", test: Callable[["Stage"], str | None]) -> Verdict:
    try:
        problem = test(stage)
    except KernelFault as fault:
        return Verdict(stage.index, stage.name, "fault", str(fault), fault)
    except Unsupported as error:
        return Verdict(stage.index, stage.name, "unchecked", str(error))
    return Verdict(stage.index, stage.name, "wrong" if problem else "correct", problem or "")
