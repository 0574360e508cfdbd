"""What a trace starts from: a gallery kernel, a file, or text, with its parameters."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vecexplore.errors import InputError, near_miss
from vecexplore.gallery import DEFAULT_PIPELINE_PARAMETERS, KERNELS
from vecexplore.gallery.kernel import Kernel, Parameter, settle
from vecexplore.ir.parser import read_text
from vecexplore.passes.pipeline import Pipeline, default_pipeline, to_passes
from vecexplore.rewrite.passes import Pass


@dataclass(frozen=True)
class Text:
    """MLIR text, and the name that messages call it by."""

    text: str
    name: str = "<input>"


Source = str | os.PathLike[str] | Text


@dataclass(frozen=True)
class Recipe:
    """All that is needed to make a trace again, perhaps with other parameters."""

    origin: Kernel | Text
    pipeline: tuple[Pass, ...] | None
    """None is the kernel's own, or else the default one."""
    entry: str | None
    given: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def kernel(self) -> Kernel | None:
        return self.origin if isinstance(self.origin, Kernel) else None

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        if self.kernel is None:
            return DEFAULT_PIPELINE_PARAMETERS if self.pipeline is None else ()
        return self.kernel.parameters

    @property
    def values(self) -> dict[str, Any]:
        if self.given and not self.parameters:
            name = next(iter(self.given))
            raise InputError(
                f"'{name}' means nothing with a pipeline of your own."
                " Give options to the passes instead, as in unroll-to-native{width=4}."
            )
        return settle(
            self.parameters, self.given, self.name if self.kernel else "the default pipeline"
        )

    def text(self) -> Text:
        if isinstance(self.origin, Text):
            return self.origin
        return Text(self.origin.source(self.values), self.name)

    def passes(self) -> list[Pass]:
        values = self.values
        if self.pipeline is not None:
            return list(self.pipeline)
        return self.kernel.pipeline(values) if self.kernel else default_pipeline(**values)

    def but(self, **changes: Any) -> "Recipe":
        return replace(self, given={**self.given, **changes})


def recipe_for(
    source: Source, pipeline: Pipeline | None, entry: str | None, given: Mapping[str, Any]
) -> Recipe:
    passes = None if pipeline is None else tuple(to_passes(pipeline))
    return Recipe(_origin(source), passes, entry, given)


def _origin(source: Source) -> Kernel | Text:
    if isinstance(source, Text):
        return source
    if isinstance(source, os.PathLike):
        return Text(read_text(Path(source)), os.fspath(source))
    if not isinstance(source, str):
        raise InputError(
            f"a kernel is a gallery name, a Path or MLIR text, not {type(source).__name__}"
        )
    if source in KERNELS:
        return KERNELS[source]
    if not source.strip() or any(sign in source for sign in '\n{("%'):
        return Text(source)
    if source.endswith(".mlir") or os.path.isfile(source):
        return _origin(Path(source))
    raise InputError(
        f"'{source}' is no gallery kernel and no file.{near_miss(source, KERNELS)}"
        f" The gallery: {', '.join(KERNELS)}."
    )
