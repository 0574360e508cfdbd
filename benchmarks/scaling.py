"""How unrolling's time and memory grow with the IR that it makes, beside mlir-opt-22.

usage: python benchmarks/scaling.py

Each measurement is a fresh process that reads the file, runs the pass, verifies and prints; times
are the best of five. Ours is timed from after its imports, since start-up would hide the growth,
and its memory is the peak of Python's allocations. MLIR's figures are for its whole process.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

PASS = "test-vector-unrolling-patterns"
KERNEL = """
func.func @chain(%a: TYPE, %b: TYPE) -> TYPE {
  %x = arith.addf %a, %b : TYPE
  %y = vector.fma %x, %a, %b : TYPE
  return %y : TYPE
}
"""


def measure_here(path: str, traced: bool) -> None:
    from vecexplore import trace

    if traced:
        tracemalloc.start()
    start = time.perf_counter()
    lines = trace(Path(path), PASS)[-1].text.count("\n")
    print(lines, time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6)


def ours(path: Path) -> tuple[float, ...]:
    def once(mode: str) -> list[float]:
        return list(
            map(float, subprocess.check_output([sys.executable, __file__, path, mode]).split())
        )

    ops, _, megabytes = once("memory")
    return ops, min(once("time")[1] for _ in range(5)), megabytes


def mlir(path: Path) -> tuple[float, ...]:
    runs, out = [], path.with_suffix(".out")
    for _ in range(5):
        start = time.perf_counter()
        process = subprocess.Popen(["mlir-opt-22", f"--{PASS}", path, "-o", out])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1e3))
    return (out.read_text().count("\n"), *min(runs))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rows}.mlir") for rows in (14, 144)]
        for path in paths:
            path.write_text(KERNEL.replace("TYPE", f"vector<{path.stem}x40xf32>"))
        for name, measure in (("vecexplore", ours), ("mlir-opt-22", mlir)):
            small, large = map(measure, paths)
            for ops, seconds, megabytes in (small, large):
                print(f"{name:<13}{ops:>8,.0f} ops {seconds:>8.3f} s {megabytes:>8.1f} MB")
            print(f"{'  ratio':<13}" + "".join(f"{b / a:>8.1f}    " for a, b in zip(small, large)))


if __name__ == "__main__":
    measure_here(sys.argv[1], sys.argv[2] == "memory") if sys.argv[1:] else main()
