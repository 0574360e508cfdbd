"""Compiled code prints by appending records to a buffer, which Python turns into text afterwards.

Word 0 counts the words asked for. A record is a header and then one word for each number. The
header holds the record's length, the place in the code that wrote it, and three words that put a
launch's records in a fixed order: the block, the barriers passed, and the thread.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute, Operation, SSAValue

from vecexplore.dialects import memref
from vecexplore.dialects.attributes import Index
from vecexplore.dialects.types import byte_width, index, is_float, memref_of
from vecexplore.ir.values import numpy_dtype
from vecexplore.lowering.emitter import Emitter
from vecexplore.lowering.storage import Storage
from vecexplore.reference.printing import MEMREF_PRINTERS, SCALAR_PRINTERS

CAPACITY = 1 << 20
"""In words of 8 bytes."""
_HEADER = 5
_HOST = -1
"""The block of a record from outside any launch."""
_ADD = IntegerAttr(memref.ATOMIC_KINDS.index("addi"), i64)

Formatter = Callable[[np.ndarray], str]
"""From a record's numbers, as words, to its text."""
Put = Callable[[Index, SSAValue], None]


def prints(op: Operation) -> bool:
    if isinstance(op, CallOp):
        return op.callee.string_value() in MEMREF_PRINTERS | SCALAR_PRINTERS
    return op.name in ("vector.print", "gpu.printf")


def decode(words: np.ndarray, type: Attribute) -> np.ndarray:
    """The scalars that these words hold."""
    if is_float(type):
        return words.astype(f"i{byte_width(type)}").view(numpy_dtype(type))
    return words.astype(numpy_dtype(type))


class Writer(NamedTuple):
    """The thread that prints."""

    block: Index
    thread: Index
    barriers: SSAValue
    """A private counter."""


class PrintLog:
    """Writes the code that fills the log, which becomes the core function's last argument."""

    def __init__(self, storage: Storage) -> None:
        self.b: Emitter = storage.b
        self.formatters: list[Formatter] = []
        self.writer: Writer | None = None
        self._storage = storage
        entry = self.b.entry
        self._buffer = entry.insert_arg(memref_of([CAPACITY], i64), len(entry.args))
        self._buffer.name_hint = "print_log"

    def begin_launch(self, block: Index, thread: Index) -> None:
        barriers = self._storage.buffer(1, index, "private", "barriers")
        self.b.store(self.b.index(0), barriers, [0])
        self.writer = Writer(block, thread, barriers)

    def count_barrier(self) -> None:
        if self.writer is not None:
            b, counter = self.b, self.writer.barriers
            b.store(b.index(b.add(b.load(counter, [0]), 1)), counter, [0])

    def end_launch(self) -> None:
        """An empty record from the host keeps one launch's records apart from the next's."""
        self.writer = None
        self.append(lambda _: "", 0, lambda _: None)

    def append(self, formatter: Formatter, count: Index, fill: Callable[[Put], None]) -> None:
        """A record of `count` numbers. `fill` calls `put(position, scalar)` for each."""
        b, writer, length = self.b, self.writer, self.b.add(count, _HEADER)
        order: Sequence[Index] = (_HOST, 0, 0)
        if writer is not None:
            order = writer.block, b.load(writer.barriers, [0]), writer.thread
        header = b.indices([length, len(self.formatters), *order])
        self.formatters.append(formatter)
        reserve = memref.AtomicRmwOp.create(
            operands=[self._word(header[0]), self._buffer, b.index(0)],
            result_types=[i64],
            properties={"kind": _ADD},
        )
        start = b.add(b.resize(b.value(reserve, "used"), index), 1)

        def put(position: Index, value: SSAValue) -> None:
            b.store(self._word(value), self._buffer, [b.add(start, position)])

        def write() -> None:
            for position, value in enumerate(header):
                put(position, value)
            fill(lambda position, value: put(b.add(position, _HEADER), value))

        b.when(b.test("ult", b.add(start, length), CAPACITY + 1), write)

    def _word(self, value: SSAValue) -> SSAValue:
        return self.b.resize(self.b.to_bits(value), i64)


def empty_log() -> np.ndarray:
    return np.zeros(CAPACITY, np.int64)


def _records(log: np.ndarray) -> Iterator[np.ndarray]:
    start = 1
    while start < len(log) and (length := int(log[start])) > 0:
        yield log[start : start + length]
        start += length


def text_of(log: np.ndarray, formatters: Sequence[Formatter]) -> str:
    texts = []
    for on_host, run in groupby(_records(log), key=lambda record: record[2] == _HOST):
        records = list(run)
        if not on_host:
            records.sort(key=lambda record: record[2:_HEADER].tolist())
        texts += [formatters[record[1]](record[_HEADER:]) for record in records]
    if log[0] >= CAPACITY:
        texts.append(
            f"\n[output is missing: the print log holds {CAPACITY - 1:,} numbers,"
            f" and this run needed {int(log[0]):,}]\n"
        )
    return "".join(texts)
