"""Compiles every Triton kernel for real GPUs, with no GPU, and prints what each needs of one.

python -m benchmarks.registers [--sm 80 90] [--only WORD] [--json]
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from adaptpoint.ops import gpu
from adaptpoint.ops.gpu import edge_mlp

_CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"


class _AbsentGPU:
    """As much of a driver as Triton needs to compile a launch the way it would for real."""

    def __init__(self, architecture: int) -> None:
        self.architecture = architecture

    def get_current_device(self) -> int:
        return self.architecture  # Triton keeps a cache and a target for each device

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.architecture, 32)


def _with_backward(op: Callable[..., Any], *arguments: Any) -> None:
    outputs = op(*arguments)
    (outputs[0] if isinstance(outputs, tuple) else outputs).sum().backward()


def _edges(k: int, moments: bool, precision: str) -> None:
    values = torch.zeros(1, 1, 128, requires_grad=True)
    weight, index = torch.zeros(256, 128, requires_grad=True), torch.zeros(1, 1, k).long()
    with mock.patch.object(edge_mlp, "product_precision", lambda _: precision):
        _with_backward(gpu.edge_mlp_max, values, values, index, weight, moments, 0)


def _calls(architecture: int) -> dict[str, Callable[[], object]]:
    """The sizes of the shipped networks, and the largest blocks."""
    cloud, features = torch.zeros(1, 2048, 3), torch.zeros(1, 64, 64, requires_grad=True)
    index, matrix = torch.zeros(1, 64, 20).long(), torch.zeros(512, 1024)
    exact, fast = ("tf32x3", "tf32") if architecture >= 80 else ("ieee", "ieee")
    return {
        "sampling, 2,048 points": lambda: gpu.farthest_point_sample(cloud, 2),
        "sampling, 16,384 points": lambda: gpu.farthest_point_sample(cloud.repeat(1, 8, 1), 2),
        "ball query, k = 32": lambda: gpu.ball_query(cloud, cloud, 0.1, 32),
        "kNN, k = 20": lambda: gpu.knn(cloud, cloud, 20),
        "feature kNN, k = 64": lambda: gpu.feature_knn(features, features, 64),
        "max, k = 20": lambda: _with_backward(gpu.neighbor_max, features, index),
        "max, k = 1,280": lambda: gpu.neighbor_max(features, index.view(1, 1, -1)),
        "sum": lambda: _with_backward(gpu.neighbor_sum, features, index, index.float()),
        "edge moments": lambda: _with_backward(gpu.edge_moments, features, features, index),
        "batch norm": lambda: _with_backward(gpu.norm_affine, *features[0, :4], 1e-5),
        "spectral norm": lambda: gpu.power_iteration(matrix, matrix[0, :512], matrix[1]),
        "edge MLP with moments, k = 32": lambda: _edges(32, True, exact),
        "edge MLP, k = 2,048": lambda: _edges(2048, False, exact),
        "edge MLP in TF32, k = 16": lambda: _edges(16, True, fast),
    }


def _needs(compiled: Any) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([_CUOBJDUMP, "-res-usage", file.name], text=True)
    found = dict(re.findall(r"(REG|STACK):(\d+)", usage))
    return {
        "registers": int(found["REG"]),
        "spilled_bytes": int(found["STACK"]),
        "shared_bytes": compiled.metadata.shared,
        "fused_multiply_adds": compiled.asm["ptx"].count("fma.rn.f32"),
    }


@contextmanager
def compilations(architecture: int) -> Iterator[list[tuple[str, Any]]]:
    """Launches only compile. Gives the list to which each adds its kernel's name and binary."""
    built = []
    run = triton.JITFunction.run

    def compile_only(kernel: Any, *arguments: Any, **options: Any) -> None:
        built.append((kernel.__name__, run(kernel, *arguments, **{**options, "warmup": True})))

    triton.runtime.driver.set_active(_AbsentGPU(architecture))
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        yield built


def compile_all(architecture: int, only: str = "") -> Iterator[dict[str, Any]]:
    """A row for each launch of the calls whose name holds `only`."""
    for name, call in _calls(architecture).items():
        if only in name:
            with compilations(architecture) as built:
                call()
            for kernel, compiled in built:
                yield {"call": name, "kernel": kernel, "sm": architecture, **_needs(compiled)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sm", type=int, nargs="+", default=[80, 90], help="architectures")
    parser.add_argument("--only", default="", help="a word in the names of the calls to compile")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [row for sm in options.sm for row in compile_all(sm, options.only)]
    if options.json:
        print(json.dumps(rows))
        return
    print(f"Triton {triton.__version__}")
    for row in rows:
        print(
            "sm_{sm}  {call:31}{kernel:23}{registers:4} registers{spilled_bytes:6} bytes spilled"
            "{shared_bytes:7} shared".format(**row)
        )


if __name__ == "__main__":
    main()
