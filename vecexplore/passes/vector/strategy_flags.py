"""MLIR's test passes have one flag for each strategy, where ours have a `strategy` option."""

from collections.abc import Mapping

from vecexplore.errors import InputError


def one_strategy(name: str, default: str, given: str, flags: Mapping[str, bool]) -> str:
    """The strategy that `given` or one of `flags` asks of the pass `name`."""
    asked = sorted({given} - {default} | {strategy for strategy, on in flags.items() if on})
    if len(asked) > 1:
        raise InputError(
            f"{name} takes one strategy, but its options ask for {' and '.join(asked)}"
        )
    return asked[0] if asked else default
