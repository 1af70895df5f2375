"""Compiles kernels, caches them on disk, and spreads their tasks over torch's threads."""

import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from .cache import cached_on_disk

Array = np.ndarray[Any, Any]

# Numba's cache watches one file, but a kernel draws on several.
_SOURCE_FILES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCE_FILES))
_IMPORTING_PROCESS = os.getpid()
# Numba's fallback thread pool aborts when two Python threads enter it at once.
_POOL_LOCK = threading.Lock()

helper: Any = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


def _each_task(count: int, arguments: tuple[Any, ...]) -> None:
    for task in numba.prange(count):
        body(np.int64(task), *arguments)  # type: ignore[name-defined]  # noqa: F821


class Kernel:
    """Turns `body(task, *arguments)` into `kernel(task_count, *arguments)`.

    Tensors are passed as views. Tasks must not write to the same place, so a result never depends
    on the number of threads.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        scope = {**globals(), "body": numba.njit(body, error_model="numpy")}
        self._serial, self._threaded = (
            self._driver(scope, f"{body.__name__}_{threaded}_{_SOURCE_CHECKSUM:x}", threaded)
            for threaded in (False, True)
        )

    @staticmethod
    def _driver(scope: dict[str, Any], name: str, threaded: bool) -> Callable[..., None]:
        driver = FunctionType(_each_task.__code__, scope)
        driver.__qualname__ = name  # the cache's key
        return cached_on_disk(numba.njit(driver, parallel=threaded, nogil=True))

    def __call__(self, count: int, *arguments: Any) -> None:
        views = tuple(a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in arguments)
        threads = torch.get_num_threads()
        # GNU OpenMP kills a forked process, such as a DataLoader worker, that uses its threads.
        if threads == 1 or os.getpid() != _IMPORTING_PROCESS:
            self._serial(count, views)
            return
        with _POOL_LOCK:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            self._threaded(count, views)
            if torch.get_num_threads() != threads:  # starting Numba's pool resets OpenMP's count
                torch.set_num_threads(threads)


def blocks_of(size: int, count: int) -> int:
    """How many blocks of `size` hold `count` items."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return blocks_of(multiple, count) * multiple
