"""Reductions over the threads of a warp or a block."""

from typing import Any

import numpy as np

from vecexplore.dialects.gpu import WARP_SIZE
from vecexplore.dialects.types import scalar_of
from vecexplore.reference.gpu import on_gpu
from vecexplore.reference.machine import MEANINGS, Action, Frame, meaning
from vecexplore.reference.numbers import Array, fold, neutral
from vecexplore.reference.values import spread


def _among(op: Any, value: Array, groups: Array) -> Array:
    """For each thread, the combination of the values of all threads in its group."""
    kind, type = op.op.data, scalar_of(op.result.type)
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    table = np.full((counts.max(), len(counts), *value.shape[1:]), neutral(kind, type)[0])
    table[rank, group[order]] = spread(value, len(group))[order]
    return fold(kind, type, table)[group]


@meaning("gpu.subgroup_reduce")
def _subgroup_reduce(op: Any) -> Action:
    size, stride = op.cluster

    def run(frame: Frame, value: Array) -> Array:
        threads = on_gpu(frame)
        assert threads.launch is not None
        threads.launch.order_warps(threads)
        first = threads.thread - threads.thread // stride % size * stride
        return _among(op, value, threads.block * (threads.launch.size + WARP_SIZE) + first)

    return run


@meaning("gpu.all_reduce")
def _all_reduce(op: Any) -> Action:
    barrier = MEANINGS["gpu.barrier"](op)

    def run(frame: Frame, value: Array) -> Array:
        barrier(frame)
        return _among(op, value, on_gpu(frame).block)

    return run
