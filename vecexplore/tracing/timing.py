"""Verifies a stage on a back end, and times it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from vecexplore import backends, reference
from vecexplore.errors import Cancelled, InputError, Unsupported
from vecexplore.tracing.agreement import Execution, difference, longest_sum

if TYPE_CHECKING:
    from vecexplore.tracing.stage import Stage

ONE_THREAD_WORK = {"cpu": 10**8, "cuda": 10**6}
"""The most trips through its body that a stage with no launch is timed at."""


@dataclass(frozen=True)
class Measurement:
    stage: str
    stage_index: int
    params: dict[str, Any]
    backend: str
    device: str
    size: str
    """The size at which it was timed, in words."""
    one_thread: bool
    median_ms: float
    samples_ms: list[float] = field(repr=False)
    gb_per_s: float
    """Every array read once, plus those that changed written once, over the median time."""
    correct: bool | None
    """None if there was no answer to compare with."""
    problem: str
    """Why `correct` is not True."""

    def row(self) -> dict[str, Any]:
        """The fields as plain data."""
        return asdict(self)

    def __repr__(self) -> str:
        verdict = {True: "correct", False: "WRONG", None: "unchecked"}[self.correct]
        low, high = np.percentile(self.samples_ms, [25, 75])
        threads = ", as one thread" * self.one_thread
        return (
            f"{self.stage} at {self.size} on {self.device}{threads}\n"
            f"{self.median_ms:.4g} ms (middle half of {len(self.samples_ms)} runs:"
            f" {low:.4g} to {high:.4g}), {self.gb_per_s:.3g} GB/s, {verdict}"
            + (f": {self.problem}" if self.problem else "")
        )


def run_and_measure(
    stage: "Stage",
    given: Sequence[Any],
    backend: str,
    time_limit: float,
    cancel: Event | None = None,
    progress: Callable[[str], None] | None = None,
) -> tuple[Execution, Measurement]:
    def announce(step: str) -> None:
        if cancel is not None and cancel.is_set():
            raise Cancelled("the run was cancelled")
        if progress is not None:
            progress(step)

    if backend == "reference":
        raise InputError("the reference interpreter reports no time: choose cpu, cuda or auto")
    backend = backends.resolve(backend)
    announce("preparing the inputs")
    timed = stage if given else _at_timing_size(stage, backend)
    inputs = timed.arguments(given)
    announce("working out the right answer")
    try:
        expected, problem = _answer(timed, inputs, bool(given)), None
    except Unsupported as error:
        expected, problem = None, str(error)
    announce("compiling")
    options = {"time_limit": time_limit, "cancel": cancel, "progress": progress}
    done, outcome = timed.execute(inputs, backend, timed=True, **options)
    assert outcome is not None
    if expected is not None:
        problem = difference(expected, done, inputs, longest_sum(timed.trace[0].module, inputs))
    middle = median(outcome.samples_ms)
    return done, Measurement(
        stage=stage.name,
        stage_index=stage.index,
        params=timed.trace.params,
        backend=backend,
        device=outcome.device,
        size=_size_in_words(timed, inputs),
        one_thread=stage.one_thread,
        median_ms=middle,
        samples_ms=list(outcome.samples_ms),
        gb_per_s=_bytes_moved(inputs, expected or done) / 1e6 / middle if middle else 0.0,
        correct=None if expected is None else problem is None,
        problem=problem or "",
    )


def _at_timing_size(stage: "Stage", backend: str) -> "Stage":
    recipe = stage.trace.recipe
    if recipe.kernel is None or any(size.name in recipe.given for size in recipe.kernel.sizes):
        return stage
    sizes = {size.name: size.timing for size in recipe.kernel.sizes}
    if stage.one_thread and recipe.kernel.work(sizes) > ONE_THREAD_WORK[backend]:
        return stage
    return stage.trace.but(**sizes)[stage.index]


def _answer(stage: "Stage", inputs: list[np.ndarray], users_own: bool) -> Execution:
    kernel, first = stage.trace.recipe.kernel, stage.trace[0]
    if kernel is not None and not users_own:
        last = np.asarray(kernel.answer(*inputs)).astype(inputs[-1].dtype)
        return Execution([*inputs[:-1], last], [], "")
    done = reference.run(first.module, first.entry, inputs, races=False)
    return Execution(done.arguments, done.results, done.printed)


def _size_in_words(stage: "Stage", inputs: Sequence[np.ndarray]) -> str:
    kernel, values = stage.trace.recipe.kernel, stage.trace.params
    if kernel is not None:
        return " ".join(f"{size.name}={values[size.name]}" for size in kernel.sizes)
    shapes = ["×".join(map(str, array.shape)) for array in inputs if array.shape]
    return ", ".join(shapes) or "its own size"


def _bytes_moved(inputs: Sequence[np.ndarray], done: Execution) -> int:
    pairs = zip(inputs, done.arguments)
    written = [after for before, after in pairs if not np.array_equal(before, after)]
    return sum(np.asarray(array).nbytes for array in (*inputs, *written, *done.results))
