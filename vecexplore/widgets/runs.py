"""The queue behind the Run button, and the timings that it has gathered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event, RLock
from typing import Any

from vecexplore.errors import Cancelled
from vecexplore.tracing.sweep import Row, timed_row
from vecexplore.tracing.trace import Trace
from vecexplore.widgets.background import Background, explain

KEPT_ROWS = 60


@dataclass
class Job:
    """One stage to time, with `changes` to the trace's parameters."""

    trace: Trace = field(compare=False)
    index: int
    backend: str
    changes: dict[str, Any] = field(default_factory=dict, compare=False)
    params: dict[str, Any] = field(init=False)
    cancel: Event = field(default_factory=Event, compare=False)

    def __post_init__(self) -> None:
        self.params = self.trace.params | self.changes

    def __str__(self) -> str:
        width = f" at width {self.params['width']}" if "width" in self.params else ""
        return f"Stage {self.index} ({self.trace[self.index].name}){width}"


class Runs:
    """`report` hears whether there is work left and what is going on; `added`, of each new row."""

    def __init__(self, report: Callable[[bool, str], None], added: Callable[[], None]) -> None:
        self.rows: list[Row] = []
        self.background = Background()
        self._report, self._added = report, added
        self._pending: list[Job] = []
        self._lock = RLock()

    def submit(self, job: Job) -> None:
        """Pressing Run again while the same job waits or runs adds nothing."""
        with self._lock:
            if job in self._pending:
                return
            self._pending.append(job)
            if len(self._pending) == 1:
                self._say(job, "starting")
            self.background.submit(partial(self._run, job))

    def cancel(self) -> None:
        with self._lock:
            for job in self._pending:
                job.cancel.set()
            if self._pending:
                self._pending.clear()
                self._report(False, "Cancelled.")

    def _say(self, job: Job, step: str) -> None:
        with self._lock:
            if not job.cancel.is_set():
                waiting = len(self._pending) - 1
                self._report(True, f"{job}: {step}…" + f" ({waiting} more to go)" * (waiting > 0))

    def _time(self, job: Job) -> Row:
        if job.cancel.is_set():
            raise Cancelled("the run was cancelled")
        trace = job.trace.but(**job.changes) if job.changes else job.trace
        progress = partial(self._say, job)
        return timed_row(trace[job.index], job.backend, cancel=job.cancel, progress=progress)

    def _run(self, job: Job) -> None:
        row = None
        try:
            row = self._time(job)
            outcome = _outcome(row)
        except Exception as error:
            outcome = explain(error)
        with self._lock:
            if job.cancel.is_set():
                return
            self._pending.remove(job)
            if row is not None:
                self.rows = [*self.rows, row][-KEPT_ROWS:]
            self._report(bool(self._pending), f"{job}: {outcome}")
        if row is not None:
            self._added()


def _outcome(row: Row) -> str:
    if row["median_ms"] is None:
        return f"failed: {row['problem']}"
    verdict = {True: "right", False: "WRONG", None: "unchecked"}[row["correct"]]
    return f"{row['median_ms']:.3g} ms at {row['size']}, and the output is {verdict}."
