"""Short ways to write a kernel and run it."""

import re

import numpy as np

from vecexplore import reference
from vecexplore.ir.parser import parse
from vecexplore.ir.symbols import find_entry

SHARED = "#gpu.address_space<workgroup>"


def function(signature, body, results=""):
    """A function in which `%c12` is the index 12, and `%i12` the i32."""
    used = sorted(set(re.findall(r"%([ci])(\d+)\b", body)))
    types = {"c": "index", "i": "i32"}
    constants = "".join(f"%{k}{n} = arith.constant {n} : {types[k]}\n" for k, n in used)
    arrow, end = (f"-> ({results})", "") if results else ("", "return")
    return f"func.func @main({signature}) {arrow} {{\n{constants}{body}\n{end}\n}}\n"


def launch(body, blocks=1, threads=32, buffers=""):
    """A launch whose ids are %bx, %by, %tx and %ty."""
    gx, gy, *_ = (*np.atleast_1d(blocks), 1)
    sx, sy, *_ = (*np.atleast_1d(threads), 1)
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %c{gx}, %gy = %c{gy}, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c{sx}, %sy = %c{sy}, %sz = %c1) {buffers} {{
      {body}
      gpu.terminator
    }}
    """


def load(text):
    module = parse(text)
    return module, find_entry(module)


def run(text, *arguments, **options):
    return reference.run(*load(text), [np.asarray(a) for a in arguments], **options)


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-8, 9, shape).astype(dtype)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)
