"""The process in which the shim runs a job, so that a fault does not end the tests."""

import ctypes
import struct
import sys
from pathlib import Path


def main(folder, root):
    sys.path.insert(0, root)
    from vecexplore.backends import wire
    from vecexplore.backends.worker.device import Limits
    from vecexplore.backends.worker.jobs import perform
    from vecexplore.backends.worker.memory import HostMemory, guarded

    class Shim(HostMemory):
        name = "CUDA on the host"
        limits = Limits((2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024, 227 << 10, 512 << 10)
        load = staticmethod(ctypes.CDLL)

        def run(self, program, launches, timed):
            for launch in launches:
                words = struct.pack("6q", *launch.grid, *launch.block)
                words += b"".join(data.ljust(8, b"\0") for data in launch.parameters)
                program[f"launch_{launch.kernel.name}"](words)

    def reply(kind, content, blobs=()):
        if kind == "outputs":
            with open(Path(folder, "outputs"), "wb") as file:
                wire.send(file, content, blobs)

    with open(Path(folder, "job"), "rb") as file:
        perform(*wire.receive(file, guarded), Shim(), reply)


if __name__ == "__main__":
    main(*sys.argv[1:])
