"""Messages between a process and its own worker: a small pickle, then raw blobs.

Pipes leave nothing behind when either side is killed, which files and shared memory would.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import IO, Any

_LENGTH_BYTES = 8


def send(pipe: IO[bytes], message: Any, blobs: Sequence[memoryview] = ()) -> None:
    header = pickle.dumps((message, [blob.nbytes for blob in blobs]))
    for rest in (memoryview(len(header).to_bytes(_LENGTH_BYTES, "little") + header), *blobs):
        while rest.nbytes:
            rest = rest[pipe.write(rest) :]


def receive(pipe: IO[bytes], allocate: Callable[[int], memoryview]) -> tuple[Any, list[memoryview]]:
    """The next message and its blobs. Raises EOFError once the other side is gone."""
    length = int.from_bytes(_fill(pipe, memoryview(bytearray(_LENGTH_BYTES))), "little")
    message, sizes = pickle.loads(_fill(pipe, memoryview(bytearray(length))))
    return message, [_fill(pipe, allocate(size)) for size in sizes]


def _fill(pipe: Any, blob: memoryview) -> memoryview:
    rest = blob
    while rest.nbytes:
        count = pipe.readinto(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return blob
