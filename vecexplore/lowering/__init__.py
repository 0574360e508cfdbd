"""Any stage to the core ops that the back ends compile. It never optimizes.

`translator` walks the stage once, and `rules` write each op's core ops: a memref becomes a `View`
of a flat buffer, and a vector a `Vec` (see `values`). `alignment` then proves what it can about
each vector access, and `host` moves whatever the host would compute into one-thread launches.
"""

from vecexplore.lowering.check import check_core
from vecexplore.lowering.driver import Lowered, lower

__all__ = ["Lowered", "check_core", "lower"]
