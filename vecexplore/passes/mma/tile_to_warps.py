"""`tile-to-warps`: a matmul in 16x16 tiles, with its operands staged through shared memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import SSAValue

from vecexplore.dialects import gpu, linalg
from vecexplore.dialects.attributes import Index
from vecexplore.dialects.fragments import SIDE
from vecexplore.dialects.linalg_named import NAMED
from vecexplore.dialects.types import SHARED, element_of, is_static, memref_of, shape_of
from vecexplore.errors import InputError
from vecexplore.ir.effects import is_memref
from vecexplore.passes.gpu.grid import MAX_BLOCK, MAX_GRID_YZ
from vecexplore.passes.gpu.structured import is_in_kernel, operand_loops
from vecexplore.rewrite.driver import Rewriter
from vecexplore.rewrite.passes import Pass, option
from vecexplore.rewrite.patterns import Declined, Pattern, pattern

_MOST_WARPS = MAX_BLOCK // gpu.WARP_SIZE
_PLAIN_LOOPS = [[0, 2], [2, 1], [0, 1]]


@dataclass(frozen=True)
class TileToWarps(Pass):
    """Gives each block a tile of a matmul's output, and each of its threads a 16x16 part of that.
    The threads bring the operands in through shared memory. Each stands for a warp, which
    vector-to-mma will make it.

    A tile size that does not divide its dimension shrinks to the nearest that does.
    """

    NAME = "tile-to-warps"
    EXAMPLE: ClassVar[str] = """
func.func @f(%a: memref<32x32xf16>, %b: memref<32x16xf16>, %c: memref<32x16xf32>) {
  linalg.matmul ins(%a, %b : memref<32x32xf16>, memref<32x16xf16>) outs(%c : memref<32x16xf32>)
  return
}"""
    tile_m: int = option(32, "Rows of the output for each block; a multiple of 16", least=SIDE)
    tile_n: int = option(32, "Columns of the output for each block; a multiple of 16", least=SIDE)
    tile_k: int = option(32, "Steps along k in shared memory at once; a multiple of 16", least=SIDE)
    pad: int = option(8, "Unused elements after each row in shared memory; a multiple of 8")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, unit in (("tile_m", SIDE), ("tile_n", SIDE), ("tile_k", SIDE), ("pad", 8)):
            if (size := getattr(self, name)) % unit:
                raise InputError(f"{self.NAME}: {name} must be a multiple of {unit}, not {size}")
        if (warps := self.tile_m * self.tile_n // SIDE**2) > _MOST_WARPS:
            raise InputError(
                f"{self.NAME}: a {self.tile_m}x{self.tile_n} tile needs {warps} warps, one for each"
                f" 16x16 part, and a block has at most {_MOST_WARPS}"
            )

    def patterns(self) -> Sequence[Pattern]:
        return [tile_per_warp.given(self)]


def _sizes(op: linalg.StructuredOp) -> Sequence[int]:
    if not all(map(is_memref, op.operands)):
        raise Declined("it works on tensors, which have no addresses yet: run bufferize first")
    if operand_loops(op) != _PLAIN_LOOPS:
        raise Declined("its indexing maps transpose or broadcast an operand: use tile-to-gpu")
    if not all(is_static(operand.type) for operand in op.operands):
        raise Declined("its shape is dynamic, so 16 may not divide it: use tile-to-gpu")
    for name, size in zip("mnk", op.loop_sizes):
        if size % SIDE or not size:
            raise Declined(f"{name} is {size}, and tiles are {SIDE} long: pad it to a multiple")
    return op.loop_sizes


def _fitted(size: int, tile: int) -> int:
    return next(n for n in range(tile, 0, -SIDE) if size % n == 0)


def _part(b: Rewriter, buffer: SSAValue, row: Index, column: Index) -> SSAValue:
    part = b.subview(buffer, [row, column], [SIDE, SIDE])
    part.name_hint = f"{buffer.name_hint}_part" if buffer.name_hint else "part"
    return part


def _copy(b: Rewriter, source: SSAValue, target: SSAValue) -> None:
    b.insert(NAMED["copy"].make(ins=[source], outs=[target]))


def _stage(
    b: Rewriter,
    source: SSAValue,
    corner: tuple[Index, Index],
    shared: SSAValue,
    pad: int,
    worker: tuple[Index, int],
) -> None:
    """Fill `shared` from `source`. `worker` is this thread's number, and how many there are."""
    rows, pitch = shape_of(shared.type)
    across, (number, count) = (pitch - pad) // SIDE, worker
    parts = rows // SIDE * across

    def move(part: Index) -> None:
        row, column = b.mul(b.div(part, across), SIDE), b.mul(b.rem(part, across), SIDE)
        origin = _part(b, source, b.add(corner[0], row), b.add(corner[1], column))
        _copy(b, origin, _part(b, shared, row, column))

    if parts == count:
        move(number)
    else:
        b.loop(number, parts, count, move, name="part")


@pattern
def tile_per_warp(op: linalg.StructuredOp, rewriter: Rewriter, options: TileToWarps) -> None:
    """Give each thread a 16x16 tile of the output, and let a block's threads share their loads.

    c += a @ b    =>   acc = this thread's tile of c
                       for each step of tile_k:
                         copy a share of the block's parts of a and b to shared memory
                         barrier
                         acc += a_shared[16 rows, :] @ b_shared[:, 16 columns], 16 steps at a time
                         barrier
                       this thread's tile of c = acc
    """
    if op.name != "linalg.matmul" or is_in_kernel(op):
        return
    b, (m, n, k), (lhs, rhs, out) = rewriter, _sizes(op), op.operands
    wanted = options.tile_m, options.tile_n, options.tile_k
    tall, wide, deep = map(_fitted, (m, n, k), wanted)
    if m // tall > MAX_GRID_YZ:
        raise Declined(f"it needs more than a grid's {MAX_GRID_YZ:,} rows of blocks: raise tile-m")
    across, warps = wide // SIDE, tall * wide // SIDE**2
    launch = b.launch([n // wide, m // tall], [warps])
    shared = []
    for name, source, (rows, columns) in (("a", lhs, (tall, deep)), ("b", rhs, (deep, wide))):
        type = memref_of([rows, columns + options.pad], element_of(source.type), SHARED)
        shared.append(launch.add_shared_buffer(type))
        shared[-1].name_hint = f"{name}_shared"
    with b.inside(launch):
        warp = launch.thread_ids[0] if warps > 1 else 0
        top, left = b.mul(launch.block_ids[1], tall), b.mul(launch.block_ids[0], wide)
        row, column = b.mul(b.div(warp, across), SIDE), b.mul(b.rem(warp, across), SIDE)
        mine = _part(b, out, b.add(top, row), b.add(left, column))
        # A buffer that no other thread can reach may stay in registers across the barriers.
        acc = b.alloc([SIDE, SIDE], element_of(out.type), stack=True, name="acc")
        _copy(b, mine, acc)

        def multiply(at: Index) -> None:
            factors = [_part(b, shared[0], row, at), _part(b, shared[1], at, column)]
            b.copy(op, {}).operands = [*factors, acc]

        def step(at: SSAValue) -> None:
            for source, corner, tile in zip((lhs, rhs), ((top, at), (at, left)), shared):
                _stage(b, source, corner, tile, options.pad, (warp, warps))
            b.insert(gpu.BarrierOp.create())
            b.loop(0, deep, SIDE, multiply, name="kk")
            b.insert(gpu.BarrierOp.create())

        b.loop(0, k, deep, step, name="k")
        _copy(b, acc, mine)
    rewriter.erase(op)
