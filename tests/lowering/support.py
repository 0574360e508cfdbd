"""Holds a lowered kernel against the unlowered one, on the reference interpreter."""

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import FuncOp

from vecexplore import backends, reference
from vecexplore.dialects.types import bit_width, element_of, is_float, shape_of
from vecexplore.ir.parser import parse
from vecexplore.ir.printer import to_text
from vecexplore.ir.symbols import find_entry
from vecexplore.ir.values import numpy_dtype
from vecexplore.ir.verifier import verify
from vecexplore.lowering import check_core, lower


def full_shape(type):
    return shape_of(type) + (shape_of(element_of(type)) if isinstance(type, MemRefType) else ())


def sample(type, rng):
    """Small whole numbers, on which any order of summation gives the same bits."""
    shape = full_shape(type)
    if bit_width(type) == 1:
        return np.asarray(rng.random(shape) < 0.6)
    top = 9 if is_float(type) or bit_width(type) > 4 else 7
    return np.asarray(rng.integers(-top, top + 1, shape)).astype(numpy_dtype(type))


def lowered(text, shapes=None):
    module = parse(text, "k.mlir")
    entry = find_entry(module)
    return lower(module, entry, shapes or [full_shape(argument.type) for argument in entry.args])


def ops_named(result, name):
    return [op for op in result.module.walk() if op.name == name]


def same(got, expected):
    assert len(got) == len(expected)
    for a, b in zip(map(np.asarray, got), map(np.asarray, expected)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.kind in "bi":
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=1e-6)


def agree(text, *given, entry=None, cpu=False):
    """Checks that lowering keeps the meaning. Arguments left out, or None, are made up."""
    module = parse(text, "k.mlir")
    function, rng, before = find_entry(module, entry), np.random.default_rng(7), to_text(module)
    given = [*given, *[None] * (len(function.args) - len(given))]
    arguments = [
        sample(arg.type, rng) if data is None else np.asarray(data, numpy_dtype(arg.type))
        for arg, data in zip(function.args, given)
    ]
    expected = reference.run(module, function, arguments)
    result = lower(module, function, [argument.shape for argument in arguments])
    assert to_text(module) == before
    check_core(result.module)
    verify(result.module)
    core = next(op for op in result.module.ops if isinstance(op, FuncOp))
    runs = [reference.run(result.module, core, result.pack(arguments))]
    if cpu:
        runs.append(backends.execute(result.module, result.pack(arguments), "cpu"))
    for run in runs:
        after, results, printed = result.unpack(run.arguments, run.results)
        same(after, expected.arguments)
        same(results, expected.results)
        assert printed == expected.printed
    return result


def function(arguments, body, results=""):
    """A function with the small index constants. It returns `%r`, or two vectors `%r#0`, `%r#1`."""
    constants = "\n".join(
        f"%c{n} = arith.constant {n} : index" for n in (*range(9), 16, 32, 64, 256, 1024)
    )
    values = "%r#0, %r#1" if results.count("vector<") == 2 else "%r"
    end = f"return {values} : {results}" if results else "return"
    return f"func.func @f({arguments}) -> ({results}) {{\n{constants}\n{body}\n{end}\n}}"


def launch(body, blocks="%c1", threads="%c1", buffers=""):
    return f"""
    gpu.launch blocks(%bx, %by, %bz) in (%gx = {blocks}, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = {threads}, %sy = %c1, %sz = %c1) {buffers} {{
      {body}
      gpu.terminator
    }}"""
