"""This machine's CPU: its name, and the cores that we may use."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def core_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def description() -> str:
    cores, name = core_count(), ""
    with suppress(OSError):
        name = " ".join(_model_name().split())
    return f"{name or platform.machine() + ' CPU'} ({cores} core{'s' * (cores > 1)})"


def _model_name() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout
    if sys.platform == "win32":
        import winreg

        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return winreg.QueryValueEx(key, "ProcessorNameString")[0]
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2] for line in lines if line.startswith("model name")), "")
