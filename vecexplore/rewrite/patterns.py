"""A pattern: one small rewrite, with a picture of it in its docstring."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_type_hints

from xdsl.ir import Operation


class Declined(Exception):
    """Raised by a pattern that is meant for an op but must leave it alone, to say why.

    `at` is the op in the way, if that is another one.
    """

    def __init__(self, reason: str, at: Operation | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.at = at


@dataclass(frozen=True)
class Pattern:
    function: Callable[..., None]
    root: Any
    """The op class, or union of classes, that the pattern is tried on."""
    extra: tuple[Any, ...] = ()
    where: Callable[[Operation], bool] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    def given(self, *extra: Any) -> "Pattern":
        """This pattern, with `extra` passed after the op and the rewriter: a pass's options."""
        return replace(self, extra=extra)

    def only(self, where: Callable[[Operation], bool]) -> "Pattern":
        """This pattern, on just the ops that `where` picks."""
        return replace(self, where=where)


def pattern(function: Callable[..., None]) -> Pattern:
    """Make a pattern of `function(op, rewriter)`; the annotation of `op` says which ops it sees.

    The function rewrites through `rewriter`, returns if the op is none of its business, or raises
    `Declined`. Ops that it inserted before declining are removed again.
    """
    first = next(iter(inspect.signature(function).parameters))
    return Pattern(function, get_type_hints(function).get(first, Operation))
