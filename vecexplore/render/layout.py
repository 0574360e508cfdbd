"""Graphviz, run in another process: a hard graph would hold the GIL for minutes."""

import subprocess
import sys

from vecexplore.errors import BackendError, Unsupported

TIME_LIMIT = 15.0

_PROGRAM = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""


def lay_out(dot: str, time_limit: float = TIME_LIMIT) -> str:
    """DOT to an `<svg>` element, by the engine that pygraphviz bundles."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _PROGRAM],
            input=dot.encode(),
            capture_output=True,
            timeout=time_limit,
            start_new_session=True,  # out of reach of Jupyter's Interrupt
        )
    except subprocess.TimeoutExpired:
        raise Unsupported(
            f"Graphviz had not laid this graph out after {time_limit:g} s."
            " Try an earlier stage, or smaller tiles."
        ) from None
    svg = done.stdout.decode(errors="replace")
    if done.returncode or "<svg" not in svg:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BackendError(f"Graphviz failed: {last_words or f'exit status {done.returncode}'}")
    return svg[svg.index("<svg") :]
