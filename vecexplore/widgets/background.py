"""Work that must not block the notebook."""

from collections import deque
from collections.abc import Callable
from threading import Condition, Thread

from vecexplore.errors import Error


def explain(error: Exception) -> str:
    """A thread's traceback would be lost, so even our own bugs become a message."""
    if isinstance(error, Error):
        return str(error)
    return f"vecexplore failed here: {type(error).__name__}: {error}"


class Background:
    """Runs jobs in order, on a thread that lives only while there are any.

    With `keep=1` a new job displaces the one that was waiting, as suits a view that has moved on.
    """

    def __init__(self, keep: int | None = None) -> None:
        self._jobs: deque[Callable[[], None]] = deque(maxlen=keep)
        self._changed = Condition()
        self.busy = False

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.append(job)
            if not self.busy:
                self.busy = True
                self._start()

    def wait(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self.busy, timeout)

    def _start(self) -> None:
        Thread(target=self._work, name="vecexplore-explorer", daemon=True).start()

    def _work(self) -> None:
        with self._changed:
            job = self._jobs.popleft()
        try:
            job()
        finally:
            with self._changed:
                self.busy = bool(self._jobs)
                if self.busy:
                    self._start()
                self._changed.notify_all()
