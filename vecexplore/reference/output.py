"""The ops and library calls that print."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import VectorType

from vecexplore.errors import Unsupported
from vecexplore.ir.locations import place_of
from vecexplore.reference import printing
from vecexplore.reference.machine import Action, Frame, Split, meaning
from vecexplore.reference.memory import load, whole
from vecexplore.reference.numbers import Array
from vecexplore.reference.values import Tainted, Value, Varied, defined, spread
from vecexplore.reference.views import layout


def _say(frame: Frame, text_of: Callable[..., str], *values: Array) -> None:
    """Print for each thread. A launch sorts its text by block, then by barrier, then by thread."""
    machine, threads = frame.machine, frame.threads
    machine.steps += frame.count * (1 + sum(value[0].size for value in values) // 4)
    machine.afford(0, None)
    columns = [spread(value, frame.count) for value in values]
    texts = [text_of(*(column[row] for column in columns)) for row in range(frame.count)]
    if (launch := threads.launch) is None:
        machine.output += texts
        return
    phases = launch.barrier_at[threads.block - launch.batch.start]
    keys = zip(threads.block.tolist(), phases.tolist(), threads.thread.tolist())
    launch.output += zip(keys, texts)


@meaning("vector.print")
def _print(op: Any) -> Action:
    string = None if op.stringLiteral is None else op.stringLiteral.data

    def text_of(value: Any = None) -> str:
        shown = ""
        if op.source is not None and isinstance(op.source.type, VectorType):
            shown = printing.format_vector(np.asarray(value), op.source.type)
        elif op.source is not None:
            shown = printing.format_scalar(value, op.source.type)
        return printing.format_print(shown, op.punctuation.data, string)

    return lambda frame, *values: _say(frame, text_of, *values)


@meaning("gpu.printf")
def _printf(op: Any) -> Action:
    def text_of(*values: Any) -> str:
        return printing.format_printf(op.format.data, values)

    return lambda frame, *values: _say(frame, text_of, *values)


def library_call(op: Any) -> Action:
    """A call to a function with no body, which only the runner's printers may be."""
    name = op.callee.string_value()

    def print_scalar(frame: Frame, *values: Value) -> None:
        _say(frame, lambda *row: printing.format_call(name, row), *map(defined, values))

    def print_memref(frame: Frame, view: Value) -> None:
        if isinstance(view, Varied):
            raise Split(view.which)
        offset, strides = layout(view, op.operands[0].type)
        data = load(frame, op, view, whole(view))
        # People print half-filled buffers to see how far a kernel got.
        data = data.data if isinstance(data, Tainted) else data

        def text_of(row: Any, start: Any) -> str:
            return printing.format_memref(np.asarray(row), int(start), strides)

        _say(frame, text_of, data, offset)

    def refuse(frame: Frame, *values: Value) -> None:
        raise Unsupported(f"@{name} has no body, so it cannot be run", place_of(op))

    if name in printing.MEMREF_PRINTERS and len(op.operands) == 1 and not op.results:
        return print_memref
    return print_scalar if name in printing.SCALAR_PRINTERS and not op.results else refuse
