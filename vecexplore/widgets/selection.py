"""Carries the selection from one stage to another, where its value may have another name."""

from collections.abc import Callable

from vecexplore.analysis.diff import Diff
from vecexplore.analysis.keys import line_key


def carry(key: str, diff: Diff, backwards: bool = False) -> str:
    """The key on the other side of `diff`, or nothing if what it stood for is not there."""
    pairs = list(diff.renamed.items())
    pairs += [
        (line_key(row.before.number), line_key(row.after.number))
        for row in diff.rows
        if row.before and row.after
    ]
    others = {new: old for old, new in pairs} if backwards else dict(pairs)
    whole, slash, operand = key.partition("/")
    return others[whole] + slash + operand if whole in others else others.get(key, "")


def follow(key: str, start: int, end: int, diff_at: Callable[[int], Diff]) -> str:
    """`carry` through each pass between two stages."""
    backwards = end < start
    for index in range(start, end, -1) if backwards else range(start + 1, end + 1):
        key = key and carry(key, diff_at(index), backwards)
    return key
