"""What each load and store asks of the memory system, counted from the first warp that runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from vecexplore.analysis.recording import Recording, Touch, callee_of, record
from vecexplore.dialects.gpu import WARP_SIZE

SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4
WIDEST_BYTES = 16
"""The most that one lane moves in one request."""
COUNTED_REQUESTS = 512
"""A whole-tile access repeats itself, so its first requests stand for the rest."""


@dataclass(frozen=True, eq=False)
class Request:
    """What one instruction of a warp asks for."""

    lanes: np.ndarray
    addresses: np.ndarray
    """With `lanes`, one entry for each byte that moves."""
    width: int
    """The bytes that one lane moves."""

    @property
    def served_together(self) -> int:
        """Shared memory serves 64-bit accesses by half warps, and 128-bit ones by quarters."""
        return WARP_SIZE >> (max(1, -(-self.width // BANK_BYTES)) - 1).bit_length()

    @cached_property
    def turns(self) -> list[int]:
        """For each part of the warp, the most words in one bank. Lanes share a word for free."""
        phases = self.lanes // self.served_together
        phase, word = np.unique(np.stack([phases, self.addresses // BANK_BYTES]), axis=1)
        return [int(np.bincount(word[phase == each] % BANKS).max()) for each in np.unique(phase)]

    @property
    def ways(self) -> int:
        return max(self.turns)

    @property
    def sectors(self) -> int:
        return len(np.unique(self.addresses // SECTOR_BYTES))

    @property
    def fewest_sectors(self) -> int:
        return -(-len(np.unique(self.addresses)) // SECTOR_BYTES)


@dataclass(frozen=True, repr=False)
class Access:
    """A memory op's first trip. A lane that needs several instructions makes several requests."""

    op: str
    operation: Operation = field(repr=False)
    kind: str
    """`load` or `store`. An atomic update is a store."""
    space: str
    bytes_per_lane: int
    sectors_per_request: float
    """The 32-byte sectors that a warp's request touches, on average. 0 outside global memory."""
    fewest_sectors: float
    """What that would be if the same bytes lay side by side."""
    bank_conflict_ways: int
    """The most words that one bank must serve in turn. 1 is no conflict."""
    elements: list[list[int]]
    """For each lane, the flat indices that it touches in `buffer`'s allocation."""
    buffer: SSAValue
    operand: int = 0
    """Which of the accesses of a linalg op or a copy this is."""
    warp: int = 0
    requests: Sequence[Request] = field(default=(), compare=False)
    touches: Sequence[Touch] = field(default=(), compare=False)

    def __repr__(self) -> str:
        cost = {
            "global": f", {self.sectors_per_request:g} sectors a request"
            f" (fewest {self.fewest_sectors:g})",
            "shared": f", {self.bank_conflict_ways}-way bank conflict"
            if self.bank_conflict_ways > 1
            else ", no bank conflict",
        }.get(self.space, "")
        return f"<{self.op}: {self.space} {self.kind}, {self.bytes_per_lane} bytes a lane{cost}>"


def _runs(cells: np.ndarray, span: int, longest: int) -> Iterator[list[int]]:
    """The registers that move together: those side by side in memory in every lane."""
    run: list[int] = []
    for register in map(int, np.argsort(cells[0], kind="stable")):
        gap = cells[:, register] - cells[:, run[-1]] if run else None
        if gap is not None and not gap.any():
            continue  # a broadcast reads its element once
        if gap is not None and (len(run) == longest or (gap != span).any()):
            yield run
            run = []
        run.append(register)
    yield run


def _aligned(run: list[int], starts: np.ndarray, size: int) -> Iterator[list[int]]:
    """An instruction moves a power of two of bytes, from a multiple of that in every lane."""
    bits = int(np.bitwise_or.reduce(starts, initial=WIDEST_BYTES))
    longest = max(1, (bits & -bits) // size)
    while run:
        count = 1 << min(longest, len(run)).bit_length() - 1
        yield run[:count]
        run = run[count:]


def _requests(op: Operation, touch: Touch, rows: np.ndarray) -> Iterator[Request]:
    view = touch.view
    size, cell_bytes = view.dtype.itemsize, view.allocation.cells.itemsize
    cells, on = (array[rows].reshape(len(rows), -1) for array in (touch.cells, touch.on))
    # Linalg ops, copies and gathers go element by element, however those happen to lie.
    by_element = not hasattr(op, "base") or hasattr(op, "offsets")
    for whole in _runs(cells, view.span, 1 if by_element else WIDEST_BYTES // size):
        starts = cells[on[:, whole].any(axis=1), whole[0]] * cell_bytes
        for run in _aligned(whole, starts, size):
            lane, register = np.nonzero(on[:, run])
            if len(lane):
                first = cells[:, run][lane, register] * cell_bytes
                addresses = (first[:, None] + np.arange(size)).ravel()
                lanes = np.repeat(touch.lanes[rows][lane] % WARP_SIZE, size)
                yield Request(lanes, addresses, len(run) * size)


def requests_of(op: Operation, touches: Sequence[Touch], warp: int) -> list[Request]:
    found: list[Request] = []
    for touch in touches:
        rows = np.flatnonzero(touch.lanes // WARP_SIZE == warp)
        if len(rows) and touch.cells.size:
            found += islice(_requests(op, touch, rows), COUNTED_REQUESTS)
    return found


def _mean(counts: Sequence[int]) -> float:
    whole, rest = divmod(sum(counts), max(1, len(counts)))
    return sum(counts) / len(counts) if rest else whole


def _access(op: Operation, touches: list[Touch]) -> Access:
    """From the touches of one operand, by threads that may have run the op in groups."""
    view = touches[0].view
    busy = [t.lanes[t.on.reshape(len(t.lanes), -1).any(axis=1)] for t in touches]
    warp = int(min((lanes.min() for lanes in busy if len(lanes)), default=0)) // WARP_SIZE
    elements: list[list[int]] = [
        [] for _ in range(touches[0].threads)[warp * WARP_SIZE :][:WARP_SIZE]
    ]
    for touch in touches:
        rows = np.flatnonzero(touch.lanes // WARP_SIZE == warp)
        for row in rows:
            flat = np.asarray(touch.cells[row])[touch.on[row]] // view.span
            elements[touch.lanes[row] % WARP_SIZE] = flat.tolist()
    space, requests = view.allocation.space, requests_of(op, touches, warp)
    to_global, to_shared = (requests if space == each else [] for each in ("global", "shared"))
    return Access(
        op=op.name,
        operation=op,
        kind="load" if touches[0].kind == "load" else "store",
        space=space,
        bytes_per_lane=max(len(set(lane)) for lane in elements) * view.dtype.itemsize,
        sectors_per_request=_mean([request.sectors for request in to_global]),
        fewest_sectors=_mean([request.fewest_sectors for request in to_global]),
        bank_conflict_ways=max((request.ways for request in to_shared), default=1),
        elements=elements,
        buffer=view.buffer.value,
        operand=touches[0].operand,
        warp=warp,
        requests=requests,
        touches=touches,
    )


def _in_program_order(function: Operation, entered: set[Operation]) -> Iterator[Operation]:
    """A function's ops, with those of each callee at its first call."""
    entered.add(function)
    for op in function.walk():
        yield op
        if (callee := callee_of(op)) is not None and callee not in entered:
            yield from _in_program_order(callee, entered)


def accesses_in(recording: Recording) -> list[Access]:
    found = []
    for op in _in_program_order(recording.entry, set()):
        trips = recording.touches.get(op, [[]])
        first = next((trip for trip in trips if any(t.on.any() for t in trip)), trips[0])
        by_operand: dict[tuple[str, int], list[Touch]] = {}
        for touch in first:
            by_operand.setdefault((touch.kind, touch.operand), []).append(touch)
        found += [_access(op, touches) for touches in by_operand.values()]
    return found


def accesses(
    module: ModuleOp, entry: FuncOp, arguments: Sequence[Any], block: Sequence[int] = (0, 0, 0)
) -> list[Access]:
    """One entry for each memory op that `block` runs. A linalg op has one for each operand."""
    return accesses_in(record(module, entry, arguments, block))
