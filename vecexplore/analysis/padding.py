"""What unused elements after each row of a shared buffer would do to its bank conflicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vecexplore.analysis.memory import Access, requests_of

EXTRA_ELEMENTS = (0, 1, 2, 4)
COUNTED_ACCESSES = 64


class Padding(NamedTuple):
    extra: int
    pitch: int
    """The elements from one row to the next."""
    ways: int
    turns: int
    """All that the banks take over one trip of each access, in one warp."""


def _tried(accesses: Sequence[Access], pitch: int, extra: int) -> Padding:
    requests = []
    for access in accesses:
        moved = [replace(t, cells=t.cells + t.cells // pitch * extra) for t in access.touches]
        requests += requests_of(access.operation, moved, access.warp)
    ways = max((request.ways for request in requests), default=1)
    return Padding(extra, pitch + extra, ways, sum(sum(request.turns) for request in requests))


def paddings(chosen: Access, accesses: Sequence[Access]) -> list[Padding]:
    """Over all the accesses to the chosen one's buffer, since one's cure can be another's conflict.

    Empty unless the buffer has rows.
    """
    view = chosen.touches[0].view
    strides = view.buffer.strides
    if len(strides) < 2 or strides[-1] != 1 or strides[-2] < 1 or view.span != 1:
        return []
    others = [each for each in accesses if each.buffer is chosen.buffer and each is not chosen]
    counted = [chosen, *others[: COUNTED_ACCESSES - 1]]
    return [_tried(counted, strides[-2], extra) for extra in EXTRA_ELEMENTS]
