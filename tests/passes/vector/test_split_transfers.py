import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.vector.transfer_programs import copies, reading, refusal, settled, transfers
from vecexplore.passes.vector.split_transfers import SLOW_PATH, MlirSplitTransfers, SplitTransfers

both_copies = pytest.mark.parametrize("use_copy", [False, True])
EDGE = reading("memref<3x5xi32>", "3x4x", "%one, %c2")

KERNEL = """
func.func @kernel(%a: memref<3x10xi32>, %b: memref<3x9xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %pad = arith.constant 9 : i32
  OPEN
    %at = arith.muli %t, %c4 : index
    scf.for %row = %c0 to %c3 step %c1 {
      %v = vector.transfer_read %a[%row, %at], %pad : memref<3x10xi32>, vector<4xi32>
      vector.transfer_write %v, %b[%row, %at] : vector<4xi32>, memref<3x9xi32>
    }
  CLOSE
  return
}"""
PARALLEL = {
    "gpu.launch": (
        "gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%t, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {",
        "gpu.terminator }",
    ),
    "scf.forall": ("scf.forall (%t) in (4) {", "}"),
}


def parents(stage, name):
    return [op.parent_op().name for op in stage.module.walk() if op.name == name]


@given(copies(), st.booleans(), st.booleans())
def test_only_the_slow_path_checks_bounds(text, use_copy, on_cpu):
    last = settled(text, SplitTransfers(use_copy))
    for op in transfers(last):
        assert all(op.inside) or (SLOW_PATH in op.attributes and op.parent_op().name == "scf.if")
    if on_cpu:
        agrees_on_cpu(last)


@pytest.mark.parametrize("kind", [SplitTransfers, MlirSplitTransfers])
def test_use_memref_copy(kind):
    plain, copying = (after(EDGE, [kind(use_memref_copy=flag)]) for flag in (False, True))
    assert [count(plain, op) for op in ("memref.alloca", "linalg.fill", "memref.copy")] == [1, 0, 0]
    assert [count(copying, op) for op in ("memref.alloca", "linalg.fill", "memref.copy")] == [1] * 3
    assert len(transfers(copying)) == 1


@both_copies
def test_a_window_that_starts_beyond_the_edge_is_all_padding(use_copy):
    last = after(reading("memref<1xi32>", "3x", "%c2"), [SplitTransfers(use_copy)])
    assert last.run(backend="cpu").results[0].tolist() == [9, 9, 9]


@both_copies
@pytest.mark.parametrize("around", PARALLEL)
def test_each_thread_has_its_own_copy_outside_the_loop(around, use_copy):
    text = KERNEL.replace("OPEN", PARALLEL[around][0]).replace("CLOSE", PARALLEL[around][1])
    last = after(text, [SplitTransfers(use_copy)])
    assert parents(last, "memref.alloca") == [around, around]
    agrees_on_cpu(last)


@both_copies
def test_a_buffer_in_another_memory_space_is_not_cast_to_the_copy(use_copy):
    text = """func.func @f(%m: memref<5xi32, 1>, %pad: i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c5 = arith.constant 5 : index
      scf.for %i = %c0 to %c5 step %c1 {
        %v = vector.transfer_read %m[%i], %pad : memref<5xi32, 1>, vector<3xi32>
        %j = arith.addi %i, %c1 : index
        vector.transfer_write %v, %m[%j] : vector<3xi32>, memref<5xi32, 1>
      }
      return
    }"""
    last = settled(text, SplitTransfers(use_copy))
    assert (count(last, "scf.if"), count(last, "memref.cast")) == (2, 0)
    agrees_on_cpu(last)


def test_constant_indices_need_no_test():
    last = after(reading("memref<6xi32>", "4x", "%c2"), [SplitTransfers()])
    assert count(last, "scf.if") == 0 and transfers(last)[0].inside == [True]


def test_a_transfer_in_bounds_is_none_of_its_business():
    text = reading("memref<6xi32>", "4x", "%one", "{in_bounds = [true]}")
    assert refusal(text, SplitTransfers()) == ""


def test_tidying_does_not_make_it_split_again():
    assert not after(EDGE, [SplitTransfers(), "canonicalize,cse", SplitTransfers()]).changed
