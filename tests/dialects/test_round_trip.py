from pathlib import Path

import pytest

from tests.support import mlir_opt
from vecexplore.ir.parser import parse
from vecexplore.ir.printer import to_text

SAMPLES = sorted((Path(__file__).parent / "samples").glob("*.mlir"))
each_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)


@each_sample
def test_printing_is_stable(path):
    text = to_text(parse(path.read_text()))
    assert to_text(parse(text)) == text


@each_sample
@pytest.mark.parametrize(
    "flags", [None, (), ("--mlir-print-op-generic",), ("--mlir-print-debuginfo",)]
)
def test_mlir_reads_our_text_as_the_same_module(path, flags):
    source = path.read_text()
    given = source if flags is None else mlir_opt(source, *flags)
    assert mlir_opt(to_text(parse(given))) == mlir_opt(source)
