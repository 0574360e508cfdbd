"""What a gallery kernel is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from math import prod
from numbers import Integral
from string import Template
from typing import Any

import numpy as np

from vecexplore.errors import InputError, near_miss
from vecexplore.rewrite.passes import Pass


@dataclass(frozen=True)
class Parameter:
    """A knob. A word must be one of `choices`; for a number they are only suggestions."""

    name: str
    default: int | str
    about: str
    choices: tuple[int, ...] | tuple[str, ...] = ()
    least: int = 1
    most: int = 2**31 - 1
    timing: int | None = None
    """For a size: its value when the kernel is timed. The default is its teaching size."""

    def accept(self, value: object) -> int | str:
        if isinstance(self.default, str):
            words = [str(choice) for choice in self.choices]
            if not isinstance(value, str) or value not in words:
                problem = f"{self.name} is one of {', '.join(words)}, not {value!r}."
                raise InputError(problem + near_miss(str(value), words))
            return value
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if not whole or not self.least <= int(value) <= self.most:  # type: ignore[call-overload]
            limits = f"from {self.least} to {self.most:,}"
            raise InputError(f"{self.name} is a whole number {limits}, not {value!r}")
        return int(value)  # type: ignore[call-overload]


def settle(parameters: Sequence[Parameter], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The value of every parameter: as given, or its default."""
    known = {parameter.name: parameter for parameter in parameters}
    for name in given:
        if name not in known:
            listed = f"Its parameters: {', '.join(known)}." if known else "It has none."
            raise InputError(f"{owner} has no parameter '{name}'.{near_miss(name, known)} {listed}")
    return {
        name: p.accept(given[name]) if name in given else p.default for name, p in known.items()
    }


@dataclass(frozen=True)
class Kernel:
    name: str
    about: str
    parameters: tuple[Parameter, ...]
    pipeline: Callable[[Mapping[str, Any]], list[Pass]]
    answer: Callable[..., np.ndarray]
    """The last argument after a run, in plain NumPy, from all the arguments before it."""

    @property
    def sizes(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.timing is not None]

    def work(self, values: Mapping[str, Any]) -> int:
        """The number of trips through the kernel's innermost body."""
        return prod(values[size.name] for size in self.sizes)

    def source(self, values: Mapping[str, Any]) -> str:
        """`$f` in a template is the `f` or `i` that ends `arith.addf` and `arith.addi`."""
        template = (files(__package__) / "kernels" / f"{self.name}.mlir").read_text("utf-8")
        return Template(template).substitute(values, f="i" if values["dtype"][0] == "i" else "f")
