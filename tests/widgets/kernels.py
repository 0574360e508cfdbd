"""Small kernels of a user's own, for the views that the gallery does not bring out."""

from tests.reference.support import SHARED, function, launch

X, TILE = "memref<64xf32>", f"memref<64xf32, {SHARED}>"

BUTTERFLY = function(
    f"%x: {X}, %out: {X}",
    launch(
        f"""%mine = memref.load %x[%tx] : {X}
        %total = scf.for %round = %c0 to %c5 step %c1 iter_args(%acc = %mine) -> f32 {{
          %n = arith.index_cast %round : index to i32
          %offset = arith.shli %i1, %n : i32
          %theirs, %ok = gpu.shuffle xor %acc, %offset, %i32 : f32
          %sum = arith.addf %acc, %theirs : f32
          scf.yield %sum : f32
        }}
        memref.store %total, %out[%tx] : {X}""",
        threads=64,
    ),
)


def faulty(body):
    start = f"%first = memref.load %x[%tx] : {X}\n"
    return function(f"%x: {X}", launch(start + body, 1, 64, f"workgroup(%tile : {TILE})"))


READ = f"%bad = memref.load %tile[%n] : {TILE}\nmemref.store %bad, %x[%tx] : {X}"
NEIGHBOUR = "%n = arith.xori %tx, %c32 : index\n"

# Each kind of fault: a kernel, and words from the line at fault.
FAULTS = {
    "race": (faulty(f"memref.store %first, %tile[%tx] : {TILE}\n{NEIGHBOUR}{READ}"), "%bad = "),
    "uninitialised": (faulty(NEIGHBOUR + READ), "%bad = "),
    "divergent-barrier": (faulty("%few = arith.cmpi ult, %tx, %c3 : index\nscf.if %few { gpu.barrier }"), "gpu.barrier"),
    "misaligned": (faulty(f"%at = arith.remui %tx, %c8 : index\n%bad = vector.load %x[%at] {{alignment = 16}} : {X}, vector<4xf32>\nvector.print %bad : vector<4xf32>"), "%bad = "),
    "out-of-bounds": (faulty(f"%n = arith.addi %tx, %c1 : index\nmemref.store %first, %tile[%n] : {TILE}"), "memref.store"),
}  # fmt: skip
