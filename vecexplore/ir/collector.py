"""Keeps Python's cycle collector out of work that builds a lot of IR."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each full collection walks all the IR so far, which makes time grow faster than the IR."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
