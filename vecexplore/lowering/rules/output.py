"""The ops and library calls that print. Each appends one record to the print log."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import VectorType
from xdsl.dialects.func import CallOp
from xdsl.ir import SSAValue

from vecexplore.dialects import gpu, vector
from vecexplore.dialects.types import shape_of
from vecexplore.errors import Unsupported
from vecexplore.lowering.access import address, load
from vecexplore.lowering.emitter import Point
from vecexplore.lowering.print_log import PrintLog, Put, decode
from vecexplore.lowering.translator import Translator, lowers
from vecexplore.lowering.values import View, is_short
from vecexplore.reference import printing


def _log(t: Translator) -> PrintLog:
    assert t.print_log is not None
    return t.print_log


def _print_scalars(
    t: Translator, sources: Sequence[SSAValue], text_of: Callable[[Sequence[Any]], str]
) -> None:
    types = [source.type for source in sources]
    if any(map(shape_of, types)):
        raise Unsupported("only scalars can be printed this way")

    def fill(put: Put) -> None:
        for position, source in enumerate(sources):
            put(position, t.vec(source).flat(0))

    def format(words: np.ndarray) -> str:
        return text_of([decode(words[n : n + 1], type)[0] for n, type in enumerate(types)])

    _log(t).append(format, len(sources), fill)


@lowers("vector.print")
def vector_print(t: Translator, op: vector.PrintOp) -> None:
    string = None if op.stringLiteral is None else op.stringLiteral.data
    punctuation = op.punctuation.data
    if op.source is None:
        _print_scalars(t, [], lambda _: printing.format_print("", punctuation, string))
        return
    value, type = t.vec(op.source), op.source.type
    shape = value.shape

    def fill(put: Put) -> None:
        t.b.sweep(shape, lambda at: put(value.position(at), value[at]), unrolled=is_short(shape))

    def format(words: np.ndarray) -> str:
        data = decode(words, type).reshape(shape)
        show = printing.format_vector if isinstance(type, VectorType) else printing.format_scalar
        return printing.format_print(show(data, type), punctuation, string)

    _log(t).append(format, value.size, fill)


@lowers("gpu.printf")
def printf(t: Translator, op: gpu.PrintfOp) -> None:
    format = op.format.data
    printing.format_printf(format, [0] * len(op.values))  # so that a bad format names its op
    _print_scalars(t, op.values, lambda values: printing.format_printf(format, values))


def _print_memref(t: Translator, view: View) -> None:
    """The record holds the offset, the strides, the sizes and then the elements."""
    b, sizes, element, rank = t.b, view.all_sizes, view.element, len(view.strides)
    stated = (b.sub(view.offset, view.origin), *view.strides)
    head = b.indices([*(b.floor_div(n, prod(view.lanes)) for n in stated), *sizes])
    first = len(head)

    def fill(put: Put) -> None:
        def put_element(point: Point) -> None:
            position = b.add(first, b.dot(point, b.row_major(sizes)))
            put(position, load(b, view, address(b, view, point)))

        for position, number in enumerate(head):
            put(position, number)
        b.sweep(sizes, put_element)

    def format(words: np.ndarray) -> str:
        offset, *numbers = words[:first].tolist()
        data = decode(words[first:], element).reshape(numbers[rank:])
        return printing.format_memref(data, offset, numbers[:rank])

    _log(t).append(format, b.add(first, b.product(sizes)), fill)


def library_call(t: Translator, op: CallOp) -> None:
    """A call of a function with no body, which only the printers of MLIR's runner may be."""
    name = op.callee.string_value()
    if name in printing.MEMREF_PRINTERS and len(op.operands) == 1 and not op.results:
        _print_memref(t, t.view(op.operands[0]))
    elif name in printing.SCALAR_PRINTERS and not op.results:
        _print_scalars(t, op.operands, lambda values: printing.format_call(name, values))
    else:
        raise Unsupported(f"@{name} has no body, so a call of it cannot be compiled")
