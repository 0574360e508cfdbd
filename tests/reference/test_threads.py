"""Launches: threads that branch apart, meet at barriers and trade values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.reference.support import SHARED, function, launch, numbers, run, zeros

TILE = f"memref<64xf32, {SHARED}>"


def test_a_tree_of_barriers_in_a_loop_over_several_batches_of_blocks():
    body = f"""
    %v = memref.load %x[%bx, %tx] : memref<300x64xf32>
    memref.store %v, %tile[%tx] : {TILE}
    scf.for %k = %c0 to %c6 step %c1 {{
      gpu.barrier
      %half = arith.shrui %c32, %k : index
      %low = arith.cmpi ult, %tx, %half : index
      scf.if %low {{
        %other = arith.addi %tx, %half : index
        %a = memref.load %tile[%tx] : {TILE}
        %b = memref.load %tile[%other] : {TILE}
        %s = arith.addf %a, %b : f32
        memref.store %s, %tile[%tx] : {TILE}
      }}
    }}
    %first = arith.cmpi eq, %tx, %c0 : index
    scf.if %first {{
      %s = memref.load %tile[%c0] : {TILE}
      memref.store %s, %out[%bx] : memref<300xf32>
    }}"""
    text = function(
        "%x: memref<300x64xf32>, %out: memref<300xf32>",
        launch(body, 300, 64, f"workgroup(%tile : {TILE})"),
    )
    x, out = numbers(300, 64), zeros(300)
    assert_array_equal(run(text, x, out).arguments[1], x.sum(axis=1))
    assert not out.any()


def test_barriers_under_control_flow_that_differs_between_blocks():
    body = f"""
    %tile = memref.alloc() : {TILE}
    %v = memref.load %x[%bx, %tx] : memref<3x64xf32>
    %r = scf.for %k = %c0 to %bx step %c1 iter_args(%a = %v) -> (f32) {{
      memref.store %a, %tile[%tx] : {TILE}
      gpu.barrier
      %next = affine.apply affine_map<(t) -> ((t + 1) mod 64)>(%tx)
      %b = memref.load %tile[%next] : {TILE}
      gpu.barrier
      scf.yield %b : f32
    }}
    memref.store %r, %x[%bx, %tx] : memref<3x64xf32>"""
    x = numbers(3, 64)
    (after,) = run(function("%x: memref<3x64xf32>", launch(body, 3, 64)), x).arguments
    assert_array_equal(after, [np.roll(row, -k) for k, row in enumerate(x)])


def test_a_butterfly_in_a_loop_in_an_if_that_one_warp_takes():
    body = """
    %second = arith.cmpi uge, %tx, %c32 : index
    scf.if %second {
      %v = memref.load %x[%tx] : memref<64xf32>
      %r = scf.for %k = %i0 to %i5 step %i1 iter_args(%a = %v) -> (f32) : i32 {
        %offset = arith.shli %i1, %k : i32
        %b, %ok = gpu.shuffle xor %a, %offset, %i32 : f32
        %s = arith.addf %a, %b : f32
        scf.yield %s : f32
      }
      memref.store %r, %x[%tx] : memref<64xf32>
    }"""
    x = numbers(64)
    (after,) = run(function("%x: memref<64xf32>", launch(body, 1, 64)), x).arguments
    assert_array_equal(after, [*x[:32], *[x[32:].sum()] * 32])


@pytest.mark.parametrize(
    ("mode", "source"), [("up", lambda n: n - 3), ("down", lambda n: n + 3), ("idx", lambda n: 3)]
)
def test_a_shuffle_from_outside_the_warp_keeps_the_value(mode, source):
    body = f"""
    %v, %ok = gpu.shuffle {mode} %t, %i3, %i32 : i32
    memref.store %v, %x[%tx] : memref<64xi32>
    memref.store %ok, %valid[%tx] : memref<64xi1>"""
    text = function(
        "%x: memref<64xi32>, %valid: memref<64xi1>",
        launch("%t = arith.index_cast %tx : index to i32" + body, 1, 64),
    )
    x, valid = run(text, zeros(64, dtype=np.int32), zeros(64, dtype=bool)).arguments
    assert valid.tolist() == [0 <= source(t % 32) < 32 for t in range(64)]
    assert x.tolist() == [t // 32 * 32 + source(t % 32) if valid[t] else t for t in range(64)]


def test_each_thread_leaves_a_while_in_its_own_time():
    body = """
    %start = arith.addi %tx, %c1 : index
    %r:2 = scf.while (%n = %start, %steps = %c0) : (index, index) -> (index, index) {
      %more = arith.cmpi ne, %n, %c1 : index
      scf.condition(%more) %n, %steps : index, index
    } do {
    ^bb0(%n: index, %steps: index):
      %odd = arith.index_cast %n : index to i1
      %next = scf.if %odd -> (index) {
        %up = affine.apply affine_map<(n) -> (3 * n + 1)>(%n)
        scf.yield %up : index
      } else {
        %down = arith.divui %n, %c2 : index
        scf.yield %down : index
      }
      %counted = arith.addi %steps, %c1 : index
      scf.yield %next, %counted : index, index
    }
    memref.store %r#1, %x[%tx] : memref<9xindex>"""
    (x,) = run(
        function("%x: memref<9xindex>", launch(body, 1, 9)), zeros(9, dtype=np.int64)
    ).arguments
    assert x.tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19]


def test_threads_carry_different_buffers_of_different_sizes():
    row = "memref<?xf32, strided<[1], offset: ?>>"
    body = f"""
    %p:2 = scf.for %k = %c0 to %tx step %c1 iter_args(%u = %a, %w = %b) -> (memref<5x7xf32>, memref<5x7xf32>) {{
      scf.yield %w, %u : memref<5x7xf32>, memref<5x7xf32>
    }}
    %part = memref.subview %p#0[%tx, 1] [1, %tx] [1, 1] : memref<5x7xf32> to {row}
    %sum = memref.subview %out[%tx] [1] [1] : memref<5xf32> to memref<f32, strided<[], offset: ?>>
    linalg.reduce {{ arith.addf }} ins(%part : {row}) outs(%sum : memref<f32, strided<[], offset: ?>>) dimensions = [0]"""
    a, b = numbers(5, 7), numbers(5, 7, seed=1)
    text = function(
        "%a: memref<5x7xf32>, %b: memref<5x7xf32>, %out: memref<5xf32>", launch(body, 1, 5)
    )
    assert run(text, a, b, zeros(5)).arguments[2].tolist() == [
        (a, b)[t % 2][t, 1 : 1 + t].sum() for t in range(5)
    ]


def test_an_outlined_kernel_with_private_memory_a_call_and_atomics():
    text = """module attributes {gpu.container_module} {
    gpu.module @kernels {
      func.func @twice(%n: index) -> index {
        %r = arith.addi %n, %n : index
        return %r : index
      }
      gpu.func @count(%bins: memref<3xindex>, %old: memref<4x10xindex>) private(%own : memref<index, 5>) kernel {
        %x = gpu.global_id x
        %y = gpu.global_id y
        memref.store %x, %own[] : memref<index, 5>
        %n = memref.load %own[] : memref<index, 5>
        %double = func.call @twice(%n) : (index) -> index
        %bin = affine.apply affine_map<(y) -> (y mod 3)>(%y)
        %seen = memref.atomic_rmw addi %double, %bins[%bin] : (index, memref<3xindex>) -> index
        memref.store %seen, %old[%y, %x] : memref<4x10xindex>
        gpu.return
      }
    }"""
    call = "gpu.launch_func @kernels::@count blocks in (%c2, %c2, %c1) threads in (%c5, %c2, %c1) args(%bins : memref<3xindex>, %old : memref<4x10xindex>)"
    text += function("%bins: memref<3xindex>, %old: memref<4x10xindex>", call) + "}"
    bins, old = run(text, zeros(3, dtype=np.int64), zeros(4, 10, dtype=np.int64)).arguments
    assert bins.tolist() == [180, 90, 90]
    assert old[1].tolist() == [x * (x - 1) for x in range(10)]


def test_printing_goes_by_block_then_barrier_then_thread():
    body = (
        'gpu.printf "%d", %bx : index\ngpu.printf "%d ", %tx : index\ngpu.barrier\ngpu.printf "."'
    )
    assert run(function("", launch(body, 2, 2))).printed == "00 01 ..10 11 .."


def test_nested_foralls_over_uneven_tiles_of_a_tensor():
    body = """
    %r = scf.forall (%i) = (0) to (10) step (4) shared_outs(%o = %y) -> tensor<10x3xf32> {
      %n = affine.min affine_map<(i) -> (4, 10 - i)>(%i)
      %xs = tensor.extract_slice %x[%i, 0] [%n, 3] [1, 1] : tensor<10x3xf32> to tensor<?x3xf32>
      %os = tensor.extract_slice %o[%i, 0] [%n, 3] [1, 1] : tensor<10x3xf32> to tensor<?x3xf32>
      %tile = scf.forall (%j) in (%n) shared_outs(%p = %os) -> tensor<?x3xf32> {
        %a = tensor.extract_slice %xs[%j, 0] [1, 3] [1, 1] : tensor<?x3xf32> to tensor<3xf32>
        %b = tensor.extract_slice %p[%j, 0] [1, 3] [1, 1] : tensor<?x3xf32> to tensor<3xf32>
        %c = linalg.sub ins(%a, %b : tensor<3xf32>, tensor<3xf32>) outs(%b : tensor<3xf32>) -> tensor<3xf32>
        scf.forall.in_parallel { tensor.parallel_insert_slice %c into %p[%j, 0] [1, 3] [1, 1] : tensor<3xf32> into tensor<?x3xf32> }
      }
      scf.forall.in_parallel { tensor.parallel_insert_slice %tile into %o[%i, 0] [%n, 3] [1, 1] : tensor<?x3xf32> into tensor<10x3xf32> }
    }
    return %r : tensor<10x3xf32>"""
    x, y = numbers(10, 3), numbers(10, 3, seed=1)
    done = run(
        function("%x: tensor<10x3xf32>, %y: tensor<10x3xf32>", body, "tensor<10x3xf32>"), x, y
    )
    assert_array_equal(done.results[0], x - y)
    assert_array_equal(done.arguments[1], y)
