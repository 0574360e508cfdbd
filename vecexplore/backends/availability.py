"""Which back ends work on this machine, and how to get the others."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from vecexplore.backends.client import Client
from vecexplore.backends.processor import description
from vecexplore.errors import BackendError, Error, InputError, near_miss


class Status(NamedTuple):
    name: str
    usable: bool
    detail: str
    """The device's name, or what is missing and how to get it."""


def _cpu() -> Status:
    if find_spec("llvmlite") is None:
        return Status("cpu", False, "llvmlite is not installed. Get it with: pip install llvmlite")
    return Status("cpu", True, description())


@cache
def _cuda() -> Status:
    if find_spec("pycuda") is None:
        remedy = "On a machine with an NVIDIA GPU, get it with: pip install pycuda"
        return Status("cuda", False, f"PyCUDA is not installed. {remedy}")
    # A worker of its own, so that asking never queues behind a long run.
    prober = Client()
    try:
        return Status("cuda", True, prober.ask("cuda")["done"][0])
    except Error as error:
        return Status("cuda", False, error.message)
    finally:
        prober.stop()


_PROBES: dict[str, Callable[[], Status]] = {"cuda": _cuda, "cpu": _cpu}
"""In the order that `auto` prefers."""


def statuses() -> list[Status]:
    return [probe() for probe in _PROBES.values()]


def resolve(name: str) -> str:
    """The usable back end that `name` stands for."""
    if name == "auto":
        name = next((status.name for status in statuses() if status.usable), "cpu")
    if name not in _PROBES:
        known = ["auto", *_PROBES]
        hint = near_miss(str(name), [*known, "reference"])
        raise InputError(f"unknown back end '{name}'.{hint} Code runs on: {', '.join(known)}.")
    status = _PROBES[name]()
    if not status.usable:
        raise BackendError(f"the {name} back end cannot run here: {status.detail}")
    return name
