"""Structured ops, layouts and rounding, against answers worked out another way."""

from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.support import function, launch, numbers, run, zeros
from vecexplore.dialects.registry import OPS
from vecexplore.errors import KernelFault
from vecexplore.reference.machine import MEANINGS
from vecexplore.reference.printing import format_printf


def test_every_op_has_a_meaning():
    assert set(OPS) - set(MEANINGS) == set()


def shaped(kind, shape, element="f32"):
    return f"{kind}<{''.join(f'{n}x' for n in shape)}{element}>"


def convolved(x, k, out):
    return out + np.einsum("yxji,ji->yx", np.lib.stride_tricks.sliding_window_view(x, k.shape), k)


def generic(maps, iterators):
    listed = ", ".join(f"affine_map<(i, j) -> ({dims})>" for dims in maps)
    kinds = ", ".join({"p": '"parallel"', "r": '"reduction"'}[k] for k in iterators)
    return f"generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


HORNER = "{ ^bb0(%x: f32, %o: f32): %d = arith.addf %o, %o : f32\n%s = arith.subf %d, %x : f32\nlinalg.yield %s : f32 }"
ADD = "{ ^bb0(%x: f32, %o: f32): %s = arith.addf %o, %x : f32\nlinalg.yield %s : f32 }"
UPPER = """{ ^bb0(%x: f32, %o: f32):
  %i = linalg.index 0 : index
  %j = linalg.index 1 : index
  %above = arith.cmpi ugt, %j, %i : index
  %r = scf.if %above -> (f32) { scf.yield %x : f32 } else { scf.yield %o : f32 }
  linalg.yield %r : f32 }"""
STRUCTURED = [
    ("matmul", "", [(3, 5), (5, 4), (3, 4)], lambda a, b, c: c + a @ b),
    ("batch_reduce_matmul", "", [(2, 3, 5), (2, 5, 4), (3, 4)], lambda a, b, c: c + (a @ b).sum(0)),
    ("dot", "", [(300_000,), (300_000,), ()], lambda a, b, c: c + a @ b),
    ("conv_2d", "", [(5, 7), (2, 3), (4, 5)], convolved),
    ("max", "", [(2, 3)] * 3, lambda a, b, c: np.maximum(a, b)),
    ("transpose", "permutation = [2, 0, 1]", [(2, 3, 4), (4, 2, 3)], lambda a, b: a.transpose(2, 0, 1)),
    ("broadcast", "dimensions = [1]", [(2, 4), (2, 3, 4)], lambda a, b: a[:, None] + 0 * b),
    ("reduce { arith.maximumf }", "dimensions = [0, 2]", [(2, 3, 5), (3,)], lambda a, b: np.maximum(a.max((0, 2)), b)),
    (generic(["i, j", "i"], "pr"), HORNER, [(2, 3), (2,)], lambda a, o: 8 * o - a @ [4, 2, 1]),
    (generic(["i, j", "j, i"], "pp"), UPPER, [(2, 3), (3, 2)], lambda a, o: np.where(np.tri(3, 2, -1), a.T, o)),
    (generic(["i, j", "i + j"], "rr"), ADD, [(2, 3), (4,)], lambda a, o: o + np.r_[a[0], 0] + np.r_[0, a[1]]),
    ("add", "", [(0, 3)] * 3, lambda a, b, c: c),
]  # fmt: skip


@pytest.mark.parametrize("kind", ["memref", "tensor"])
@pytest.mark.parametrize(
    ("head", "tail", "shapes", "answer"), STRUCTURED, ids=[s[0].split()[0] for s in STRUCTURED]
)
def test_structured_ops(kind, head, tail, shapes, answer):
    types, names = [shaped(kind, s) for s in shapes], [f"%a{n}" for n in range(len(shapes))]
    op = f"linalg.{head} ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) outs({names[-1]} : {types[-1]}) {tail}"
    if kind == "tensor":
        op = f"%r = {op} {'' if '= [' in tail else f'-> {types[-1]}'}\nreturn %r : {types[-1]}"
    data = [numbers(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    signature = ", ".join(f"{name}: {type}" for name, type in zip(names, types))
    done = run(function(signature, op, types[-1] if kind == "tensor" else ""), *data)
    assert_array_equal((done.results or done.arguments)[-1], answer(*data))


def test_a_reduction_adds_in_the_order_of_its_loops():
    x = np.random.default_rng(0).random((3, 500), np.float32)
    op = "linalg.reduce { arith.addf } ins(%x : memref<3x500xf32>) outs(%o : memref<3xf32>) dimensions = [1]"
    done = run(function("%x: memref<3x500xf32>, %o: memref<3xf32>", op), x, zeros(3))
    assert_array_equal(done.arguments[1], x.cumsum(axis=1)[:, -1])


def test_dynamic_shapes_must_agree():
    t = "memref<?x?xf32>"
    text = function(
        f"%a: {t}, %b: {t}, %o: {t}", f"linalg.matmul ins(%a, %b : {t}, {t}) outs(%o : {t})"
    )
    a, b = numbers(2, 3), numbers(3, 4)
    assert_array_equal(run(text, a, b, zeros(2, 4)).arguments[2], a @ b)
    with pytest.raises(KernelFault, match="disagree"):
        run(text, a, b, zeros(2, 5))


def test_each_thread_multiplies_its_own_tile():
    ta, tc = (
        "memref<2x5xf32, strided<[5, 1], offset: ?>>",
        "memref<2x3xf32, strided<[3, 1], offset: ?>>",
    )
    body = f"""%row = affine.apply affine_map<(b, t) -> (b * 4 + t * 2)>(%bx, %tx)
    %as = memref.subview %a[%row, 0] [2, 5] [1, 1] : memref<12x5xf32> to {ta}
    %os = memref.subview %o[%row, 0] [2, 3] [1, 1] : memref<12x3xf32> to {tc}
    linalg.matmul ins(%as, %b : {ta}, memref<5x3xf32>) outs(%os : {tc})"""
    a, b, o = numbers(12, 5), numbers(5, 3), numbers(12, 3)
    text = function(
        "%a: memref<12x5xf32>, %b: memref<5x3xf32>, %o: memref<12x3xf32>", launch(body, 3, 2)
    )
    assert_array_equal(run(text, a, b, o).arguments[2], o + a @ b)


def test_a_masked_contraction_widens_its_operands():
    maps = ", ".join(f"affine_map<(i, j, k) -> ({dims})>" for dims in ("k, i", "j, k", "j, i"))
    body = f"""%r = vector.mask %m {{ vector.contract {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<minsi>}}
      %a, %b, %o : vector<4x2xi8>, vector<3x4xi8> into vector<3x2xi32> }} : vector<2x3x4xi1> -> vector<3x2xi32>
    return %r : vector<3x2xi32>"""
    a, b = (numbers(*shape, dtype=np.int8) * 15 for shape in [(4, 2), (3, 4)])
    o, m = numbers(3, 2, dtype=np.int32) + 20_000, numbers(2, 3, 4) > 0
    text = function(
        "%a: vector<4x2xi8>, %b: vector<3x4xi8>, %o: vector<3x2xi32>, %m: vector<2x3x4xi1>",
        body,
        "vector<3x2xi32>",
    )
    products = np.where(m, np.einsum("ki,jk->ijk", a.astype(int), b), 1 << 30)
    assert_array_equal(run(text, a, b, o, m).results[0], np.minimum(o, products.min(axis=2).T))


def test_a_strided_argument_is_laid_out_as_its_type_says():
    t = "memref<2x3xf32, strided<[1, 4], offset: 3>>"
    body = f"""%base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %m : {t} -> memref<f32>, index, index, index, index, index
    %flat = memref.reinterpret_cast %base to offset: [0], sizes: [13], strides: [1] : memref<f32> to memref<13xf32>
    %x = memref.load %flat[%c8] : memref<13xf32>
    memref.store %x, %flat[%c11] : memref<13xf32>
    return %offset, %strides#1 : index, index"""
    done = run(function(f"%m: {t}", body, "index, index"), np.float32([[1, 2, 3], [4, 5, 6]]))
    assert done.results == [3, 4]
    assert done.arguments[0].tolist() == [[1, 2, 5], [4, 5, 6]]


def test_memrefs_of_vectors_and_views_of_bytes():
    body = """%v = memref.load %m[%c2] : memref<3xvector<2xf32>>
    %floats = memref.view %raw[%c4][] : memref<16xi8> to memref<3xf32>
    vector.store %v, %floats[%c1] : memref<3xf32>, vector<2xf32>
    %whole = vector.type_cast %floats : memref<3xf32> to memref<vector<3xf32>>
    %all = memref.load %whole[] : memref<vector<3xf32>>
    %padded = vector.transfer_read %m[%c2], %v : memref<3xvector<2xf32>>, vector<2x2xf32>
    return %all, %padded : vector<3xf32>, vector<2x2xf32>"""
    m = numbers(3, 2)
    done = run(
        function(
            "%m: memref<3xvector<2xf32>>, %raw: memref<16xi8>",
            body,
            "vector<3xf32>, vector<2x2xf32>",
        ),
        m,
        zeros(16, dtype=np.int8),
    )
    assert done.arguments[1].view(np.float32).tolist() == [0, 0, *m[2]]
    assert done.results[0].tolist() == [0, *m[2]]
    assert_array_equal(done.results[1], m[[2, 2]])


def nearest(exact, dtype):
    if exact == 0:
        return 0.0
    guess = np.array(float(exact)).astype(dtype)
    bits = guess.view(f"i{guess.itemsize}")
    near = [np.array(bits + step, bits.dtype) for step in (-1, 0, 1)]
    return float(
        min(near, key=lambda n: (abs(Fraction(float(n.view(dtype))) - exact), n & 1)).view(dtype)
    )


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("f32", np.float32), ("f64", np.float64)],
)
def test_fma_rounds_once(name, dtype):
    a, b, c = np.random.default_rng(1).uniform(8, 16, (3, 200)).astype(dtype)
    c[:100] = -(a * b)[:100]
    # A product halfway between two numbers, which the tiny addend must tip upwards.
    a[-1], b[-1], c[-1] = 3, 1 + 3 * float(ml_dtypes.finfo(dtype).eps), ml_dtypes.finfo(dtype).tiny
    t = f"vector<200x{name}>"
    text = function(
        f"%a: {t}, %b: {t}, %o: {t}", f"%r = vector.fma %a, %b, %o : {t}\nreturn %r : {t}", t
    )
    exact = [
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)) for x, y, z in zip(a, b, c)
    ]
    assert run(text, a, b, c).results[0].astype(float).tolist() == [
        nearest(e, dtype) for e in exact
    ]


def test_functions_of_floats_on_tensors():
    t, x = "tensor<5xf32>", np.float32([0.1, 0.5, 1, 2, 7])
    body = f"""%a = math.exp %x : {t}
    %b = math.rsqrt %a : {t}
    %d = math.powf %b, %x : {t}
    %e = math.atan2 %d, %x : {t}
    return %e : {t}"""
    assert_allclose(
        run(function(f"%x: {t}", body, t), x).results[0], np.arctan2(np.exp(-x * x / 2), x), 1e-5
    )


def test_printf_follows_c():
    text = format_printf(
        "%5.2f|%-3d|%u|%lld|%x|%c|%e|%*d%%", [2.5, -1, -1, 1 << 40, 255, 65, 10.0, 3, 7]
    )
    assert text == " 2.50|-1 |4294967295|1099511627776|ff|A|1.000000e+01|  7%"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("nested-masks", "( 5, 5, 0, 0, 0, 0 )"),
        ("padded-copy", "( 1, 2, 9, 9 )"),
        ("reduction-accumulator", "110"),
    ],
)
def test_kernels_that_other_compilers_get_wrong(name, printed):
    assert (
        run((Path(__file__).parent / "cases" / f"{name}.mlir").read_text()).printed
        == printed + "\n"
    )


@pytest.mark.parametrize(("a", "b"), [(0, 1), (1, 0), (0, 2), (2, 0)])
def test_masked_transfers_through_a_permutation_stop_at_the_edges(a, b):
    t, tv = "memref<4x5x6xf32>", "vector<3x4xf32>"
    m, v, mask = numbers(4, 5, 6), numbers(3, 4) + 20, numbers(3, 4, seed=1) > -4
    stated = mask if a < b else mask.T
    map = f"{{permutation_map = affine_map<(d0, d1, d2) -> (d{a}, d{b})>}}"
    body = f"""%pad = arith.constant 99.0 : f32
    %r = vector.transfer_read %m[%c2, %c3, %c3], %pad, %k {map} : {t}, {tv}
    vector.transfer_write %v, %m[%c2, %c3, %c3], %k {map} : {tv}, {t}
    return %r : {tv}"""
    text = function(f"%m: {t}, %v: {tv}, %k: {shaped('vector', stated.shape, 'i1')}", body, tv)
    done = run(text, m, v, stated)
    roomy, seen = np.pad(m, (0, 4), constant_values=99), np.full((3, 4), 99)
    for i, j in np.argwhere(mask):
        at = [2, 3, 3]
        at[a] += i
        at[b] += j
        seen[i, j], roomy[tuple(at)] = roomy[tuple(at)], v[i, j]
    assert_array_equal(done.results[0], seen)
    assert_array_equal(done.arguments[0], roomy[:4, :5, :6])
