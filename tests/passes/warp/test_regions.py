"""The op itself: how it is read, what it means, and who holds what."""

import numpy as np
import pytest

import vecexplore as vx
from tests.passes.support import agrees_on_cpu
from tests.passes.warp.regions import WARP, kernel, region
from tests.support import mlir_opt

DOUBLE = f"""
  %at = arith.muli %lane, %c4 : index
  %mine = vector.load %a[%w, %at] : !rows, vector<4xi32>
  %piece = {WARP}(%lane)[32] args(%mine : vector<4xi32>) -> (vector<4xi32>) {{
  ^bb0(%all: vector<128xi32>):
    %twice = arith.addi %all, %all : vector<128xi32>
    gpu.yield %twice : vector<128xi32>
  }}
  vector.store %piece, %b[%w, %at] : !rows, vector<4xi32>"""


def stage(text):
    return vx.trace(text, "")[0]


def test_the_old_spelling_and_mlirs_output_read_as_todays():
    text = kernel(DOUBLE)
    old = text.replace("gpu.warp", "vector.warp").replace("gpu.yield", "vector.yield")
    assert stage(old).text == stage(text).text
    for flags in ([], ["--mlir-print-op-generic"]):
        assert mlir_opt(stage(mlir_opt(text, *flags)).text) == mlir_opt(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[32]", "[16]", "16 lanes that each hold vector<4xi32> do not make up vector<128xi32>"),
        ("[32]", "[24]", "power of two"),
        ("gpu.yield %twice : vector<128xi32>", "", "one value for each result"),
        (" args(%mine : vector<4xi32>)", "", "one argument for each"),
    ],
)
def test_a_malformed_region_is_refused(old, new, message):
    with pytest.raises(vx.InputError, match=message):
        stage(kernel(DOUBLE.replace(old, new)))


@pytest.mark.parametrize(("down", "across"), [(1, 1), (1, 4), (4, 2), (32, 1), (2, 32)])
def test_lanes_take_pieces_in_row_major_order(down, across):
    size, whole = down * across, f"vector<{2 * down}x{2 * across}xi32>"
    numbers = np.arange(4 * size).reshape(2 * down, 2 * across)
    body = f"""%r = {WARP}(%lane)[{size}] -> (vector<2x2xi32>) {{
        %all = arith.constant dense<{numbers.tolist()}> : {whole}
        gpu.yield %all : {whole}
      }}
      %flat = vector.shape_cast %r : vector<2x2xi32> to vector<4xi32>
      %at = arith.muli %lane, %c4 : index
      vector.store %flat, %b[%w, %at] : !rows, vector<4xi32>"""
    pieces = [numbers[2 * i :, 2 * j :][:2, :2] for i in range(down) for j in range(across)]
    for each in vx.trace(kernel(body, size, warps=2), "distribute-warp"):
        for backend in ("reference", "cpu")[: 1 + (size <= 32)]:
            for row in each.run(backend=backend).arguments[1]:
                np.testing.assert_array_equal(row[: 4 * size], np.ravel(pieces))


def test_arguments_are_joined_on_every_back_end():
    first = stage(kernel(DOUBLE, warps=2))
    a, b, *_ = first.run(backend="reference").arguments
    np.testing.assert_array_equal(b[:, :128], 2 * a[:, :128])
    agrees_on_cpu(first)
    assert first.emit("cubin")


def test_a_warp_of_64_does_not_compile():
    with pytest.raises(vx.Error, match="64 lanes runs only on the reference"):
        stage(region("memref.store %pad, %a[%w, %c0] : !rows", 64)).run(backend="cpu")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{WARP}(%tx)[32] {{}}", "lane id is 32 in thread 32"),
        (
            f"%few = arith.cmpi ult, %lane, %c3 : index\nscf.if %few {{ {WARP}(%lane)[32] {{}} }}",
            "only 3 of a warp's 32 lanes",
        ),
    ],
)
def test_a_region_needs_a_whole_warp(body, message):
    with pytest.raises(vx.KernelFault, match=message):
        stage(kernel(body, warps=2)).run(backend="reference")


def test_layouts_around_a_region_are_in_the_whole_vector():
    first = stage(kernel(DOUBLE, warps=2))
    for name in ("%mine", "%piece"):
        layout = first.layout(name)
        assert layout.lanes[3] == layout.lanes[35] == [(12,), (13,), (14,), (15,)]
        assert (layout.shape, layout.owners(13)) == ((128,), [(3, 1), (35, 1)])
    for name in ("%all", "%twice"):
        assert first.layout(name).owners(13) == [(0, 13), (32, 13)]
