"""What several views want to know of one stage, worked out once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

from vecexplore.analysis.diff import Diff, diff
from vecexplore.analysis.keys import Keys
from vecexplore.analysis.lanes import Observation, observe
from vecexplore.analysis.memory import Access, accesses_in
from vecexplore.tracing.stage import Stage

ONE_THREAD = "This stage has no gpu.launch, so it runs as one thread, which does all the work."


class Facts:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._watched: tuple[Observation, list[Access]] | None = None
        self._watching = Lock()

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.stage.listing)

    @cached_property
    def diff(self) -> Diff:
        """Against the stage before. The input is compared with itself."""
        return diff((self.stage.previous or self.stage).text, self.stage.text)

    def watch(self) -> tuple[Observation, list[Access]]:
        """One run of the first block. `cached_property` would make every stage wait for it."""
        with self._watching:
            if self._watched is None:
                seen = observe(self.stage.module, self.stage.entry, self.stage.arguments())
                self._watched = seen, accesses_in(seen.recording)
            return self._watched


@dataclass(frozen=True)
class Request:
    """What a view is asked to show."""

    facts: Facts
    selection: str = ""
    options: Mapping[str, str] = field(default_factory=dict)

    def number(self, option: str) -> int | None:
        text = self.options.get(option, "")
        return int(text) if text.isdecimal() else None
