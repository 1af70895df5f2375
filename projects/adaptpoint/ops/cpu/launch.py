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

Array = np.ndarray[Any, Any]

# Numba's cache watches one file, but a kernel draws on several.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_IMPORTED_BY = os.getpid()
# Numba's fallback thread pool aborts when two Python threads enter it at once.
_POOL = threading.Lock()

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
            self._driver(scope, f"{body.__name__}_{threaded}_{_SOURCES:x}", threaded)
            for threaded in (False, True)
        )

    @staticmethod
    def _driver(scope: dict[str, Any], name: str, threaded: bool) -> Callable[..., None]:
        driver = FunctionType(_each_task.__code__, scope)
        driver.__qualname__ = name  # the cache's key
        return numba.njit(driver, parallel=threaded, nogil=True, cache=True)

    def __call__(self, count: int, *arguments: Any) -> None:
        views = tuple(a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in arguments)
        threads = torch.get_num_threads()
        # GNU OpenMP kills a forked process, such as a DataLoader worker, that uses its threads.
        if threads == 1 or os.getpid() != _IMPORTED_BY:
            self._serial(count, views)
            return
        with _POOL:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            self._threaded(count, views)
            if torch.get_num_threads() != threads:  # starting Numba's pool resets OpenMP's count
                torch.set_num_threads(threads)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
