"""What the pretend devices report: each op that they run, and each time the host waits for them."""

import warnings
from contextlib import contextmanager
from typing import Any, NamedTuple


class Op(NamedTuple):
    name: str  # of an ATen op, or "triton" and a kernel's
    arguments: tuple
    options: dict
    result: Any


_observers = []
_sync_debug_mode = "default"


@contextmanager
def observing(observer):
    """Call `observer(op)` after each op on a device."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def report(op):
    for observer in _observers:
        observer(op)


def set_sync_debug_mode(mode):
    global _sync_debug_mode
    _sync_debug_mode = mode


def get_sync_debug_mode():
    return _sync_debug_mode


def wait_for_device(why):
    if _sync_debug_mode in ("warn", 1):
        warnings.warn(f"called a synchronizing CUDA operation ({why})", stacklevel=1)
    if _sync_debug_mode in ("error", 2):
        raise RuntimeError(f"called a synchronizing CUDA operation ({why})")
