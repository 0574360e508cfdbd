"""Small kernels on fragments, and on the vectors that become them."""

import numpy as np

import vecexplore as vx

CONSTANTS = "\n".join(
    f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8, 16, 32, 48, 64)
)
HALVES, SINGLES = "vector<16x16xf16>", "vector<16x16xf32>"
MAPS = {
    "mk": "(m, k)",
    "km": "(k, m)",
    "kn": "(k, n)",
    "nk": "(n, k)",
    "mn": "(m, n)",
    "nm": "(n, m)",
}


def matrix(role, element="f16", shape="16x16"):
    return f'!gpu.mma_matrix<{shape}x{element}, "{role}Op">'


def function(parameters, body, threads=32, buffers=""):
    """With `threads` None there is no launch."""
    if threads is not None:
        body = f"""%threads = arith.constant {threads} : index
        gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                   threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {buffers} {{
          {body}
          gpu.terminator
        }}"""
    return f"""func.func @f({parameters}) {{
      {CONSTANTS}
      %pad_f16 = arith.constant 0.0 : f16
      %pad_f32 = arith.constant 0.0 : f32
      {body}
      return
    }}"""


def load(name, base, type, into, pitch, at="%c0, %c0", more=""):
    attributes = f"{{leadDimension = {pitch} : index{more}}}"
    return f"{name} = gpu.subgroup_mma_load_matrix {base}[{at}] {attributes} : {type} -> {into}\n"


def store(name, base, type, held, pitch, at="%c0, %c0", more=""):
    attributes = f"{{leadDimension = {pitch} : index{more}}}"
    return f"gpu.subgroup_mma_store_matrix {name}, {base}[{at}] {attributes} : {held}, {type}\n"


def read(name, base, type, vector, at="%c0, %c0", more="", inside="true, true"):
    attributes, pad = f"{{in_bounds = [{inside}]{more}}}", f"%pad_{vector[-4:-1]}"
    return f"{name} = vector.transfer_read {base}[{at}], {pad} {attributes} : {type}, {vector}\n"


def write(name, base, type, vector, at="%c0, %c0", more=""):
    return f"vector.transfer_write {name}, {base}[{at}] {{in_bounds = [true, true]{more}}} : {vector}, {type}\n"


def contract(name, operands, types=(HALVES, HALVES, SINGLES), maps="mk kn mn"):
    listed = ", ".join(f"affine_map<(m, n, k) -> {MAPS[each]}>" for each in maps.split())
    traits = (
        f'{{indexing_maps = [{listed}], iterator_types = ["parallel", "parallel", "reduction"]}}'
    )
    return (
        f"{name} = vector.contract {traits} {operands} : {types[0]}, {types[1]} into {types[2]}\n"
    )


def runs_everywhere(stage, inputs, wanted, position=-1):
    """Exactly `wanted` on the interpreter and the CPU, and it compiles for a GPU."""
    for backend in ("reference", "cpu"):
        found = stage.run(*inputs, backend=backend).arguments[position]
        np.testing.assert_array_equal(found, wanted, f"{stage.name} on {backend}")
    assert stage.emit("cubin").startswith(b"\x7fELF")


def small_integers(text):
    """Arguments whose sums of products are exact, in any order and even in f16."""
    rng = np.random.default_rng(1)
    return [rng.integers(-3, 4, a.shape).astype(a.dtype) for a in vx.trace(text, "").example]
