"""Choosing the device, and preparing the process for it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def default_device() -> str:
    """mmengine's choice, but for Apple's GPU, which has no float64 and none of our kernels."""
    return "cpu" if get_device() == "mps" else get_device()


def keep_freed_pages() -> None:
    """Keep glibc from handing a step's large tensors back to the system.

    Otherwise every step faults the same pages in again, which can double its time on a CPU.
    Setting `MALLOC_MMAP_MAX_` or `MALLOC_MMAP_THRESHOLD_` in the environment switches this off.
    It lasts for the whole process, so only the commands call it.
    """
    if platform.libc_ver()[0] != "glibc" or any(
        name.startswith("MALLOC_MMAP") for name in os.environ
    ):
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def steady_threads() -> Iterator[None]:
    """Keep OpenMP from dropping threads when the machine is busy, for the length of the block.

    That would change the order of torch's sums, and so a run's result. Importing an OpenCV built
    on OpenMP, such as conda-forge's, allows it for the whole process.
    """
    linked = ctypes.CDLL(torch._C.__file__)
    was_dynamic = hasattr(linked, "omp_get_dynamic") and linked.omp_get_dynamic()
    if was_dynamic:
        linked.omp_set_dynamic(0)
    try:
        yield
    finally:
        if was_dynamic:
            linked.omp_set_dynamic(1)
