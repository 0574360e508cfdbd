import pytest

from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.test_onto_gpu import function, in_launch


@pytest.mark.parametrize("along", ["i", "j"])
def test_a_bias_joins_the_product_on_fragments(along):
    half, whole = "memref<16x16xf16>", "memref<16x16xf32>"
    body = f"""
    linalg.matmul ins(%a, %b : {half}, {half}) outs(%c : {whole})
    linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({along})>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}}
        ins(%bias : memref<16xf32>) outs(%c : {whole}) {{
    ^bb0(%in: f32, %old: f32):
      %sum = arith.addf %in, %old : f32
      linalg.yield %sum : f32
    }}"""
    text = function(f"%bias: memref<16xf32>, %a: {half}, %b: {half}, %c: {whole}", in_launch(body))
    last = after(text, "gpu-vectorize,forward-transfers,vector-to-mma,lower-mma")
    assert count(last, "nvvm.wmma.mma") == 1 and "vector.broadcast" not in last.trace[-2].text
    agrees_on_cpu(last)
