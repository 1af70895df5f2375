"""Builds every Triton kernel for real GPUs, which needs no GPU but the interpreter off."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

MOST_SHARED_BYTES = 48 * 1024  # what every GPU gives a block
MOST_SPILLED_BYTES = 32


def without_interpreter(*arguments):
    pytest.importorskip("triton", "3.0")
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env={name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_kernels_compile_for_sm80_and_sm90_and_fit_there():
    launches = json.loads(without_interpreter("-m", "benchmarks.registers", "--json"))
    kernels = (
        *("_sample", "_fill_balls", "_keep_nearest", "_max_forward", "_max_backward"),
        *("_weighted_sum", "_edge_forward", "_edge_input_gradients", "_edge_outer_products"),
        *(
            "_moments_forward",
            "_moments_backward",
            "_affine_forward",
            "_affine_backward",
            "_iterate",
        ),
    )
    built = {(launch["kernel"], launch["sm"]) for launch in launches}
    assert built == {(name, sm) for name in kernels for sm in (80, 90)}
    for launch in launches:
        assert launch["spilled_bytes"] <= MOST_SPILLED_BYTES, launch
        assert launch["shared_bytes"] <= MOST_SHARED_BYTES, launch
        if launch["call"].startswith(("sampling", "ball query", "kNN")):
            assert launch["fused_multiply_adds"] == 0, launch  # or distances differ from torch's


def test_a_cloud_of_another_size_compiles_nothing_new():
    script = """
import torch
from adaptpoint.ops import gpu
from benchmarks.registers import compilations

def run(n):
    cloud, features = torch.zeros(1, n, 3), torch.zeros(1, n, 16)
    everything = torch.arange(n).view(1, 1, n)
    gpu.neighbor_max(features, everything)
    gpu.edge_mlp_max(features, features[:, :1], everything, features[0, :16], False, 0)
    gpu.knn(cloud, cloud, 3)
    gpu.ball_query(cloud, cloud[:, :1], 0.1, 3)
    gpu.farthest_point_sample(cloud, n // 2)

with compilations(80) as built:
    for n in (1024, 1023, 768, 529):
        run(n)
print(len(built), len({compiled.hash for _, compiled in built}))
"""
    assert without_interpreter("-c", script).split() == ["20", "5"]
