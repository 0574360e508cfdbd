"""The gallery's row-sum at each width, beside NumPy on the same array.

usage: python benchmarks/row_sum.py [auto|cpu|cuda]
"""

import sys
from statistics import median
from timeit import repeat

import numpy as np

import vecexplore as vx


def main() -> None:
    table = vx.sweep("row-sum", width=[1, 2, 4, 8, 16], backend=(*sys.argv[1:], "auto")[0])
    params = table[0]["params"]
    x = np.random.default_rng(0).random((params["rows"], params["cols"]), np.float32)
    peer = 1000 * median(repeat(lambda: x.sum(axis=1), number=1, repeat=50))
    print(f"{table[0]['device']}, {table[0]['size']}\nnumpy.sum on one core  {peer:.2f} ms")
    for row in table:
        assert row["correct"], row["problem"]
        took, width = row["median_ms"], row["params"]["width"]
        print(f"width {width:<17}{took:.2f} ms  {peer / took:.2f} times NumPy's speed")


if __name__ == "__main__":
    main()
