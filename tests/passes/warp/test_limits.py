import numpy as np
import pytest

import vecexplore as vx
from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.test_onto_gpu import function, in_launch


def test_warps_of_64_run_on_the_reference_and_are_refused_elsewhere():
    route = "rows-to-blocks,gpu-vectorize,licm,forward-transfers,vector-to-warp,distribute-warp"
    last = vx.trace("row-sum", route, rows=2, cols=256, size=64)[-1]
    arguments = np.arange(512).reshape(2, 256), [0, 0]
    assert last.run(*arguments, backend="reference").arguments[1].tolist() == [32640, 98176]
    with pytest.raises(vx.Unsupported, match="64 lanes"):
        last.run(*arguments, backend="cpu")


@pytest.mark.parametrize(("lanes", "ok"), [(32, True), (2, False)])
def test_a_shuffle_orders_a_warp_only_if_all_of_it_comes(lanes, ok):
    body = f"""
    %some = arith.constant {lanes} : index
    %width = arith.constant {lanes} : i32
    %bit = arith.constant 1 : i32
    memref.store %bit, %m[%tx] : memref<32xi32>
    %comes = arith.cmpi ult, %tx, %some : index
    scf.if %comes {{ %got, %valid = gpu.shuffle xor %bit, %bit, %width : i32 }}
    %other = arith.xori %tx, %one : index
    %x = memref.load %m[%other] : memref<32xi32>
    memref.store %x, %out[%tx] : memref<32xi32>"""
    trace = vx.trace(function("%m: memref<32xi32>, %out: memref<32xi32>", in_launch(body, 32)), "")
    assert trace.check().ok == ok
    assert ("__syncwarp();" in trace[0].emit("cuda")) == ok


def test_a_slice_of_whole_rows_is_distributed():
    body = """
    %c0 = arith.constant 0 : index
    gpu.warp_execute_on_lane_0(%tx)[32] {
      %v = vector.load %x[%c0, %c0] : memref<4x64xf32>, vector<4x64xf32>
      %s = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4x64xf32> to vector<2x64xf32>
      vector.store %s, %y[%c0, %c0] : memref<2x64xf32>, vector<2x64xf32>
    }"""
    last = after(
        function("%x: memref<4x64xf32>, %y: memref<2x64xf32>", in_launch(body, 32)),
        "distribute-warp",
    )
    assert "vector<4x2xf32> to vector<2x2xf32>" in last.text and not count(last, "scf.if")
    agrees_on_cpu(last)
