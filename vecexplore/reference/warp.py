"""Warp regions: lane 0 runs the body, on vectors that are joined from all lanes and dealt back."""

from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from vecexplore.dialects.types import shape_of
from vecexplore.dialects.warp import MAX_WARP_SIZE, lanes_along
from vecexplore.errors import Unsupported
from vecexplore.ir.locations import place_of
from vecexplore.reference.machine import CARRIERS, Action, Frame, fault, meaning
from vecexplore.reference.numbers import Array
from vecexplore.reference.values import Value, defined, move_tainted, spread, take

CARRIERS.add("gpu.warp_execute_on_lane_0")


def owned(whole: Attribute, piece: Attribute) -> Array:
    """For each lane, the row-major positions in `whole` of its piece, in the piece's shape."""
    counts, shape = lanes_along(whole, piece), shape_of(piece)
    tiled = [n for pair in zip(counts, shape) for n in pair]
    order = [*range(0, len(tiled), 2), *range(1, len(tiled), 2)]
    return np.arange(np.prod(tiled, dtype=int)).reshape(tiled).transpose(order).reshape(-1, *shape)


def _warps(op: Any, frame: Frame, lane: Array) -> Array:
    """The frame's rows, with one warp to a line and in the order of the lanes."""
    threads, size = frame.threads, op.size
    if threads.launch is None or not threads.launch.on_gpu:
        problem = f"a warp region needs {size} lanes: put it in a gpu.launch with that many threads"
        raise Unsupported(problem, place_of(op))
    lane, expected = spread(lane, frame.count), threads.thread % size
    if (wrong := lane != expected).any():
        row = int(wrong.argmax())
        raise fault(
            "out-of-bounds",
            op,
            f"the lane id is {lane[row]}{threads.describe(row)}, which is lane {expected[row]} of"
            f" its warp. Pass the thread's number modulo {size}.",
        )
    warp = threads.block * threads.launch.size + threads.thread - lane
    _, first, counts = np.unique(warp, return_index=True, return_counts=True)
    if counts.min() < size:
        raise fault(
            "divergent-barrier",
            op,
            f"only {counts.min()} of a warp's {size} lanes reach this warp region"
            f"{threads.describe(int(first[counts.argmin()]))}. Launch a multiple of {size} threads,"
            " and keep the region out of any if or loop that divides a warp.",
        )
    return np.lexsort((lane, warp)).reshape(-1, size)


def _join(warps: Array, whole: Attribute, piece: Attribute, data: Array) -> Array:
    pieces = spread(data, warps.size)[warps].reshape(len(warps), -1)
    return pieces[:, np.argsort(owned(whole, piece), axis=None)].reshape(-1, *shape_of(whole))


def _deal(warps: Array, whole: Attribute, piece: Attribute, data: Array) -> Array:
    pieces = spread(data, len(warps)).reshape(len(warps), -1)[:, owned(whole, piece)]
    return pieces.reshape(-1, *shape_of(piece))[np.argsort(warps, axis=None)]


@meaning("gpu.warp_execute_on_lane_0")
def _warp_region(op: Any) -> Action:
    if op.size > MAX_WARP_SIZE:
        raise Unsupported(f"a warp has at most {MAX_WARP_SIZE} lanes, not {op.size}")
    body = op.body.block

    def run(frame: Frame, lane: Array, *args: Value) -> list[Value]:
        warps = _warps(op, frame, defined(lane))
        leaders, warp_of = warps[:, 0], np.argsort(warps, axis=None) // op.size
        joined = [
            take(value, leaders)
            if whole == piece
            else move_tainted(partial(_join, warps, whole, piece), [value])
            for value, whole, piece in zip(args, body.arg_types, op.operand_types[1:])
        ]
        yielded = frame.narrow(leaders).run(body, joined)
        return [
            take(value, warp_of)
            if whole == piece
            else move_tainted(partial(_deal, warps, whole, piece), [value])
            for value, whole, piece in zip(yielded, op.end.operand_types, op.result_types)
        ]

    return run


@meaning("gpu.yield")
def _yield(op: Any) -> Action:
    """The region around it takes its operands."""
    return lambda frame, *operands: None
