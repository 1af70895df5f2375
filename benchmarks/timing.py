"""Clocks, clouds and child processes for the speed benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from adaptpoint.datasets import SyntheticShapes

KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "20000000000"}


def clouds(batch: int, points: int) -> Tensor:
    return SyntheticShapes("test", -(-batch // 10), points).clouds["points"][:batch]


def seconds(work: Callable[[], object], budget: float = 0.3) -> float:
    """The median of at least three calls, after one to warm up."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < budget:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def versus(theirs: float, ours: float) -> list[str]:
    return [duration(theirs), duration(ours), f"{theirs / ours:.1f}×"]


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


# A child counts its parent's memory in its own peak, so a bare interpreter stands in between.
_METER = """
import resource, subprocess, sys
code = subprocess.call([sys.executable, *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-9)
sys.exit(code)
"""


def run_python(*arguments: object, **variables: str) -> Finished:
    """A fresh process, with glibc's default allocator unless `variables` say otherwise."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")
    }
    start = time.perf_counter()
    command = [sys.executable, "-c", _METER, *map(str, arguments)]
    output = subprocess.check_output(command, env=environment | variables, text=True)
    output, _, peak = output.strip().rpartition("\n")
    return Finished(output, time.perf_counter() - start, float(peak))
