"""Times a kernel for every combination of some parameters."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vecexplore import backends
from vecexplore.errors import BackendError, InputError, KernelFault, Unsupported
from vecexplore.passes.pipeline import Pipeline
from vecexplore.tracing.sources import Recipe, Source, recipe_for
from vecexplore.tracing.stage import Stage
from vecexplore.tracing.trace import Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_VARIANTS = 1000
_COLUMNS = ("stage", "size", "device", "median_ms", "gb_per_s", "correct", "problem")

Row = dict[str, Any]


def sweep(
    source: Source,
    pipeline: Pipeline | None = None,
    *,
    entry: str | None = None,
    stage: int | str = -1,
    backend: str = "auto",
    progress: Callable[[str], None] | None = None,
    **params: Any,
) -> "Sweep":
    """Verify and time one stage for every combination of the `params` that are lists.

    The other arguments are those of `trace`.
    """
    return sweep_recipe(recipe_for(source, pipeline, entry, params), stage, backend, progress)


def sweep_recipe(
    base: Recipe, stage: int | str, backend: str, progress: Callable[[str], None] | None
) -> "Sweep":
    shapes = [each.name for each in base.parameters if isinstance(each.default, tuple)]
    over = {
        name: list(value)
        for name, value in base.given.items()
        if isinstance(value, list | range | np.ndarray)
        or (isinstance(value, tuple) and name not in shapes)
    }
    count = prod(map(len, over.values()))
    if not 0 < count <= MAX_VARIANTS:
        raise InputError(f"a sweep has from 1 to {MAX_VARIANTS:,} variants, and this has {count:,}")
    recipes = [base.but(**dict(zip(over, values))) for values in product(*over.values())]
    settings = [recipe.values for recipe in recipes]  # a bad value is refused before any work
    if backend != "reference":
        backend = backends.resolve(backend)
    rows = []
    for number, (recipe, values) in enumerate(zip(recipes, settings), 1):
        if progress is not None:
            progress(f"{number} of {count}: " + " ".join(f"{n}={values[n]}" for n in over))
        rows.append(timed_row(Trace(recipe)[stage], backend))
    return Sweep(rows, list(over))


def timed_row(stage: Stage, backend: str, **options: Any) -> Row:
    """The fields of `stage.measure()`. A run that fails has no times, and says why."""
    try:
        return stage.measure(backend=backend, **options).row()
    except (KernelFault, Unsupported, BackendError) as error:
        return {
            **{"stage": stage.name, "stage_index": stage.index, "params": stage.trace.params},
            **{"backend": backend, "device": "", "size": "", "one_thread": stage.one_thread},
            **{"median_ms": None, "samples_ms": [], "gb_per_s": None},
            "correct": False if isinstance(error, KernelFault) else None,
            "problem": str(error),
        }


class Sweep(Sequence[Row]):
    """One row for each variant: a dict of the fields of `Stage.measure`, with its `params`."""

    def __init__(self, rows: list[Row], over: list[str]) -> None:
        self.rows = rows
        self.over = over

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def plot(self) -> "Figure":
        from vecexplore.render.timings import timings_figure

        return timings_figure(self.rows)

    def _table(self) -> Iterator[list[Any]]:
        yield [*self.over, *_COLUMNS]
        for row in self.rows:
            yield [*(row["params"][name] for name in self.over), *(row[c] for c in _COLUMNS)]

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        # A spreadsheet takes a cell that starts with one of these for a formula.
        def inert(cell: Any) -> Any:
            return (
                f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
            )

        with Path(path).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([inert(cell) for cell in line] for line in self._table())

    def __repr__(self) -> str:
        def text(cell: Any) -> str:
            return "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)

        columns = [
            column
            for column in zip(*([*map(text, line)] for line in self._table()))
            if any(column[1:])
        ]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(line).rstrip() for line in zip(*padded))

    def _repr_html_(self) -> str:
        from vecexplore.render.timings import timings_html

        return timings_html(self.rows)
