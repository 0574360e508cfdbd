import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.vector.computations import Computation, corpus_functions, follows, matmul
from vecexplore.passes.vector.lower_scan import PASSES, STRATEGIES, LowerScan


@st.composite
def scans(draw):
    p = Computation(draw)
    shape = p.shape()
    dim = p.number(0, len(shape) - 1)
    types = p.vec(shape), p.vec(shape[:dim] + shape[dim + 1 :])
    source, initial = map(p.argument, types)
    result, total = map(p.name, types)
    attributes = f"{{inclusive = {p.pick(['true', 'false'])}, reduction_dim = {dim}}}"
    op = f"vector.scan <{p.pick(p.kinds)}>, {source}, {initial} {attributes}"
    p.lines.append(f"{result}, {total} = {op} : {', '.join(types)}")
    return p.returning(result, total)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(scans(), st.integers(0, 3))
def test_scans_become_slices(strategy, text, sample):
    last = after(text, [LowerScan(strategy)])
    assert count(last, "vector.scan") == 0
    if sample == 1:
        agrees_on_cpu(last)


def test_llvms_file_lowers_as_its_check_lines_say():
    functions = list(corpus_functions("vector-scan-transforms"))
    assert len(functions) == 5
    for text, entry, checks in functions:
        follows(after(text, [LowerScan()], entry=entry), checks)


@pytest.mark.parametrize("kind", PASSES)
def test_example(kind):
    last = after(LowerScan.EXAMPLE, [kind()])
    assert count(last, "arith.addi") == 2
    assert last.run(np.int32([1, 2, 4]), np.int32(9), backend="reference").results[0].tolist() == [
        1,
        3,
        7,
    ]


def test_other_ops_are_left_alone():
    assert not after(matmul(2, 3, 4), [LowerScan()]).changed
