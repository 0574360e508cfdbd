"""The views of a stage. Each is a function from a `Request` to HTML."""

from collections.abc import Callable
from typing import NamedTuple

from vecexplore.widgets.facts import Request
from vecexplore.widgets.views import code, diff, graph, lanes, memory


class View(NamedTuple):
    draw: Callable[[Request], str]
    follows_selection: bool = False
    """True if it is drawn again for each selection. The browser marks it in the others."""


VIEWS = {
    "Diff": View(diff.draw),
    "Graph": View(graph.draw),
    "Lanes": View(lanes.draw, follows_selection=True),
    "Memory": View(memory.draw, follows_selection=True),
    "Code": View(code.draw),
}
