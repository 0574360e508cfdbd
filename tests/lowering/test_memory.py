"""Memrefs as flat buffers: arguments, views, allocations, and their way through control flow."""

import numpy as np
import pytest

from tests.lowering.support import agree, function, launch, lowered, ops_named
from vecexplore.errors import InputError, Unsupported

VIEWS = {
    "subview": ("%r = memref.subview %m[1, %i] [2, 3] [2, 2] : memref<4x8xf32> to T", "memref<2x3xf32, strided<[16, 2], offset: ?>>"),
    "column": ("%r = memref.subview %m[0, %i] [4, 1] [1, 1] : memref<4x8xf32> to T", "memref<4xf32, strided<[8], offset: ?>>"),
    "dynamic size": ("%r = memref.subview %m[1, 2] [3, %i] [1, 1] : memref<4x8xf32> to T", "memref<3x?xf32, strided<[8, 1], offset: 10>>"),
    "transpose": ("%r = memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to T", "memref<8x4xf32, strided<[1, 8]>>"),
    "reshapes": ("%f = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>\n%r = memref.expand_shape %f [[0, 1]] output_shape [2, 16] : memref<32xf32> into T", "memref<2x16xf32>"),
    "collapsed unit": ("%s = memref.subview %m[0, 3] [4, 1] [1, 1] : memref<4x8xf32> to memref<4x1xf32, strided<[8, 1], offset: 3>>\n%r = memref.collapse_shape %s [[0, 1]] : memref<4x1xf32, strided<[8, 1], offset: 3>> into T", "memref<4xf32, strided<[8], offset: 3>>"),
    "metadata": ("%s = memref.subview %m[1, %i] [2, 3] [1, 1] : memref<4x8xf32> to memref<2x3xf32, strided<[8, 1], offset: ?>>\n%p:6 = memref.extract_strided_metadata %s : memref<2x3xf32, strided<[8, 1], offset: ?>> -> memref<f32>, index, index, index, index, index\n%r = memref.reinterpret_cast %p#0 to offset: [%p#1], sizes: [%p#3], strides: [%p#4] : memref<f32> to T", "memref<?xf32, strided<[?], offset: ?>>"),
    "bytes": ("%r = memref.view %raw[%c8][%i] : memref<64xi8> to T", "memref<?x3xi16>"),
}  # fmt: skip


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_shows_the_same_elements(name):
    body, type = VIEWS[name]
    body = body.replace("T", type) + f"\nlinalg.square ins(%r : {type}) outs(%r : {type})"
    text = function("%i: index, %m: memref<4x8xf32>, %raw: memref<64xi8>", body, type)
    assert len(ops_named(agree(text, 2, cpu=True), "gpu.launch")) == 1


@pytest.mark.parametrize(
    "layout",
    ["[1, 4], offset: 3", "[?, ?], offset: ?", "[?, 2]", "[-5, 1], offset: 10"],
)
def test_arguments_are_laid_out_as_their_types_say(layout):
    type = f"memref<?x5xi32, strided<{layout}>>"
    body = f"""
    %rows = memref.dim %m, %c0 : {type}
    scf.for %i = %c1 to %rows step %c1 {{
      %v = vector.transfer_read %m[%i, %c1], %p : {type}, vector<2x3xi32>
      vector.transfer_write %v, %m[%c0, %i] : vector<2x3xi32>, {type}
    }}"""
    assert agree(function(f"%m: {type}, %p: i32", body), np.arange(15).reshape(3, 5)).one_thread


def test_a_dynamic_stride_never_makes_elements_overlap():
    data = np.arange(15, dtype=np.int32).reshape(3, 5)
    (flat,) = lowered(function("%m: memref<3x5xi32, strided<[1, ?]>>", "")).pack([data])
    assert flat.tolist() == data.T.ravel().tolist()


def test_pack_does_not_copy_a_plain_array():
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    result = lowered(function("%m: memref<2x?xf32>", ""), [(2, 3)])
    assert np.shares_memory(result.pack([data])[0], data)
    with pytest.raises(InputError, match=r"shape \(2, 3\), not \(3, 2\)"):
        result.pack([data.T])
    with pytest.raises(InputError, match="is not a memref<2x"):
        lowered(function("%m: memref<2x?xf32>", ""), [(3, 2)])


ANY = "memref<?xf32, strided<[1], offset: ?>>"
EITHER = f"""
    %own = memref.alloca() : memref<4xf32>
    linalg.fill ins(%p : f32) outs(%own : memref<4xf32>)
    %padded = memref.cast %own : memref<4xf32> to {ANY}
    %part = memref.subview %m[%tx] [%c4] [1] : memref<11xf32> to {ANY}
    %fits = arith.cmpi ult, %tx, %c5 : index
    CHOICE
    %v = vector.load %chosen[%c0] : {ANY}, vector<4xf32>
    vector.store %v, %out[%tx, %c0] : memref<8x4xf32>, vector<4xf32>"""
CHOICES = {
    "select": f"%chosen = arith.select %fits, %part, %padded : {ANY}",
    "if": f"%chosen = scf.if %fits -> ({ANY}) {{ scf.yield %padded : {ANY} }} else {{ scf.yield %part : {ANY} }}",
    "for": f"%chosen = scf.for %i = %c5 to %tx step %c1 iter_args(%x = %part) -> ({ANY}) {{ scf.yield %padded : {ANY} }}",
    "while": f"""%chosen = scf.while (%x = %part, %go = %fits) : ({ANY}, i1) -> {ANY} {{ scf.condition(%go) %x : {ANY} }} do {{
        ^bb0(%y: {ANY}):
          %stop = arith.constant false
          scf.yield %padded, %stop : {ANY}, i1 }}""",
}


@pytest.mark.parametrize("name", CHOICES)
def test_threads_may_choose_between_global_and_private_memory(name):
    body = launch(EITHER.replace("CHOICE", CHOICES[name]), threads="%c8")
    result = agree(function("%m: memref<11xf32>, %out: memref<8x4xf32>, %p: f32", body), cpu=True)
    assert len(ops_named(result, "gpu.launch")) == 1


@pytest.mark.parametrize("in_kernel", [False, True])
def test_a_buffer_from_an_earlier_trip_is_not_overwritten(in_kernel):
    m = "memref<5xi32>"
    body = f"""
    %last:2 = scf.for %i = %c0 to %c6 step %c1 iter_args(%old = %a, %older = %b) -> ({m}, {m}) {{
      %new = memref.alloc() : {m}
      linalg.fill ins(%p : i32) outs(%new : {m})
      linalg.add ins(%new, %old : {m}, {m}) outs(%new : {m})
      linalg.add ins(%new, %older : {m}, {m}) outs(%new : {m})
      scf.yield %new, %old : {m}, {m}
    }}
    memref.copy %last#0, %a : {m} to {m}"""
    result = agree(function(f"%a: {m}, %b: {m}, %p: i32", launch(body) if in_kernel else body))
    assert len(ops_named(result, "gpu.launch")) == 1


SCRATCH = """
    %own = memref.alloca(%n) : memref<?x3xf32>
    %part = memref.subview %m[%at, 0] [%n, 3] [1, 1] : memref<14x3xf32> to memref<?x3xf32, strided<[3, 1], offset: ?>>
    linalg.negf ins(%part : memref<?x3xf32, strided<[3, 1], offset: ?>>) outs(%own : memref<?x3xf32>)
    memref.copy %own, %part : memref<?x3xf32> to memref<?x3xf32, strided<[3, 1], offset: ?>>"""


def test_a_kernels_dynamic_buffer_gets_its_upper_bound():
    sizes = "%at = arith.muli %tx, %c4 : index\n%n = affine.min affine_map<(d) -> (4, 14 - d)>(%at)"
    result = agree(function("%m: memref<14x3xf32>", launch(sizes + SCRATCH, threads="%c4")))
    (buffer,) = ops_named(result, "gpu.launch")[0].private_buffers
    assert buffer.type.get_shape() == (12,)


def test_a_kernels_buffer_with_no_bound_is_refused_but_the_hosts_is_not():
    arguments = "%n: index, %at: index, %m: memref<14x3xf32>"
    with pytest.raises(Unsupported, match=r"k.mlir:\d+:\d+: .*nothing bounds the size"):
        lowered(function(arguments, launch(SCRATCH)))
    assert ops_named(agree(function(arguments, SCRATCH), 5, 2, cpu=True), "memref.alloc")


def test_private_memory_past_cudas_limit_is_refused():
    body = "%v = vector.load %m[%c0, %c0] : memref<512x257xf32>, vector<512x257xf32>"
    with pytest.raises(Unsupported, match=r"526,336 bytes .* 524,288"):
        lowered(function("%m: memref<512x257xf32>", launch(body)))
    assert not ops_named(lowered(function("%m: memref<512x257xf32>", body)), "gpu.launch")[
        0
    ].buffers


def test_globals_keep_their_data_and_a_shared_one_belongs_to_each_block():
    globals = """
    memref.global "private" constant @table : memref<2x4xi32> = dense<[[1, 2, 3, 4], [50, 60, 70, 80]]>
    memref.global "private" @tile : memref<4xi32, 3>
    """
    kernel = """
    %x = memref.load %table[%bx, %tx] : memref<2x4xi32>
    %tile = memref.get_global @tile : memref<4xi32, 3>
    memref.store %x, %tile[%tx] : memref<4xi32, 3>
    gpu.barrier
    %again = memref.get_global @tile : memref<4xi32, 3>
    %other = arith.subi %c3, %tx : index
    %y = memref.load %again[%other] : memref<4xi32, 3>
    %old = memref.atomic_rmw addi %y, %out[%tx] : (i32, memref<4xi32>) -> i32"""
    body = f"""
    %table = memref.get_global @table : memref<2x4xi32>
    {launch(kernel, "%c2", "%c4")}"""
    result = agree(globals + function("%out: memref<4xi32>", body), cpu=True)
    assert len(ops_named(result, "gpu.launch")[0].shared_buffers) == 1
