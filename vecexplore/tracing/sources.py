"""What a trace starts from: a gallery kernel, a file, or text, with its parameters."""

import os
from collections.abc import Mapping
from dataclasses import Field, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vecexplore.errors import InputError, near_miss
from vecexplore.gallery import KERNELS
from vecexplore.gallery.kernel import Kernel, Parameter, settle
from vecexplore.gallery.knobs import DEFAULT_PIPELINE_PARAMETERS
from vecexplore.ir.parser import read_text
from vecexplore.passes.options import options_of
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

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """With a pipeline of the user's, its passes' options take the place of our own knobs."""
        own = self.kernel.parameters if self.kernel else DEFAULT_PIPELINE_PARAMETERS
        if self.pipeline is None:
            return own
        in_source = self.kernel.template.get_identifiers() if self.kernel else []
        found = {each.name: each for each in own if each.name in in_source}
        for step in self.pipeline:
            for option in options_of(step):
                found.setdefault(option.name, _as_parameter(step, option))
        return tuple(found.values())

    @property
    def values(self) -> dict[str, Any]:
        owner = self.name if self.kernel and self.pipeline is None else "this pipeline"
        # A gallery kernel takes all its parameters, also those that another pipeline leaves idle.
        idle = [each for each in getattr(self.kernel, "parameters", ()) if each.name in self.given]
        return settle([*idle, *self.parameters], self.given, owner)

    def text(self) -> Text:
        if isinstance(self.origin, Text):
            return self.origin
        return Text(self.origin.source(self.values), self.name)

    def passes(self) -> list[Pass]:
        values = self.values
        if self.pipeline is None:
            return self.kernel.pipeline(values) if self.kernel else default_pipeline(**values)
        return [
            replace(
                step, **{o.name: values[o.name] for o in options_of(step) if o.name in self.given}
            )
            for step in self.pipeline
        ]

    def but(self, **changes: Any) -> "Recipe":
        return replace(self, given={**self.given, **changes})


def _as_parameter(step: Pass, option: Field[Any]) -> Parameter:
    value, about = getattr(step, option.name), option.metadata["help"]
    usual = {each.name: each.choices for each in DEFAULT_PIPELINE_PARAMETERS}.get(option.name, ())
    choices = (False, True) if isinstance(value, bool) else option.metadata["choices"] or usual
    return Parameter(option.name, value, about, tuple(choices), least=0)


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
