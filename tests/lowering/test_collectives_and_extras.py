"""Ops outside the usual pipeline give NumPy's answer, interpreted and compiled."""

import numpy as np
import pytest

import vecexplore as vx
from tests.passes.test_onto_gpu import function, in_launch


def outputs(text, *arguments):
    """What each back end leaves in the last argument, or returns."""
    stage = vx.trace(text, "")[0]
    assert stage.emit("cubin")
    runs = [stage.run(*arguments, backend=backend) for backend in ("reference", "cpu")]
    return [(done.results or done.arguments)[-1].tolist() for done in runs]


def per_thread(op, threads):
    type = f"memref<{threads}xi32>"
    body = f"%x = memref.load %m[%tx] : {type}\n%r = {op} : (i32) -> i32\nmemref.store %r, %m[%tx] : {type}"
    return function(f"%m: {type}", in_launch(body, threads))


@pytest.mark.parametrize("threads", [64, 43])
@pytest.mark.parametrize(
    ("op", "combine", "group"),
    [
        ("gpu.subgroup_reduce add %x", np.sum, lambda t: t // 32),
        (
            "gpu.subgroup_reduce maxsi %x cluster(size = 4, stride = 2)",
            np.max,
            lambda t: t // 8 * 2 + t % 2,
        ),
        ("gpu.all_reduce minsi %x uniform {}", np.min, lambda t: t * 0),
    ],
)
def test_collectives(op, combine, group, threads):
    data, groups = np.random.default_rng(0).integers(-99, -1, threads), group(np.arange(threads))
    assert (
        outputs(per_thread(op, threads), data) == [[combine(data[groups == g]) for g in groups]] * 2
    )


def test_affine_if_memset_and_clamp():
    body = """
    gpu.memset %m, %x : memref<8xf32>, f32
    %low = arith.constant 0.0 : f32
    %high = arith.constant 2.0 : f32
    affine.for %i = 0 to 8 {
      affine.if affine_set<(d0) : (d0 >= 2, d0 <= 6, d0 mod 2 == 0)>(%i) {
        %clamped = memref.alloca_scope -> (f32) {
          memref.prefetch %m[%i], read, locality<3>, data : memref<8xf32>
          %c = math.clampf %x to [%low, %high] : f32
          memref.alloca_scope.return %c : f32
        }
        affine.store %clamped, %m[%i] : memref<8xf32>
      }
    }"""
    assert (
        outputs(function("%x: f32, %m: memref<8xf32>", body), 5, np.zeros(8))
        == [[5, 5, 2, 5, 2, 5, 2, 5]] * 2
    )


def test_generate_concat_and_elementwise():
    body = """
    %g = tensor.generate { ^bb0(%i: index, %j: index): tensor.yield %j : index } : tensor<2x3xindex>
    %n = arith.index_cast %g : tensor<2x3xindex> to tensor<2x3xi32>
    %m = linalg.elementwise kind=#linalg.elementwise_kind<min_unsigned> ins(%n, %t : tensor<2x3xi32>, tensor<2x3xi32>) outs(%t : tensor<2x3xi32>) -> tensor<2x3xi32>
    %c = tensor.concat dim(1) %m, %t : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x6xi32>
    return %c : tensor<2x6xi32>"""
    data = [[5, -1, 1], [0, 0, 7]]
    expected = [[0, 1, 1, 5, -1, 1], [0, 0, 2, 0, 0, 7]]
    assert outputs(function("%t: tensor<2x3xi32>", body, "tensor<2x6xi32>"), data) == [expected] * 2


def test_dynamic_shared_memory():
    shared = "#gpu.address_space<workgroup>"
    body = f"""
    %c0 = arith.constant 0 : index
    %raw = gpu.dynamic_shared_memory : memref<?xi8, {shared}>
    %s = memref.view %raw[%c0][] : memref<?xi8, {shared}> to memref<4xi32, {shared}>
    %x = memref.load %m[%tx] : memref<4xi32>
    memref.store %x, %s[%tx] : memref<4xi32, {shared}>
    gpu.barrier
    %other = arith.xori %tx, %one : index
    %y = memref.load %s[%other] : memref<4xi32, {shared}>
    memref.store %y, %m[%tx] : memref<4xi32>"""
    launch = in_launch(body, 4).replace(
        "%sz = %one)", "%sz = %one) dynamic_shared_memory_size %bytes"
    )
    text = function("%m: memref<4xi32>", f"%bytes = arith.constant 16 : i32\n{launch}")
    assert outputs(text, [1, 2, 3, 4]) == [[2, 1, 4, 3]] * 2


def test_a_column_major_argument_with_a_dynamic_stride():
    type = "memref<?x5xi32, strided<[1, ?]>>"
    body = f"%c1 = arith.constant 1 : index\nmemref.store %x, %m[%c1, %c1] : {type}"
    data = np.arange(15).reshape(3, 5)
    assert (
        outputs(function(f"%x: i32, %m: {type}", body), -1, data)
        == [np.where(data == 6, -1, data).tolist()] * 2
    )
