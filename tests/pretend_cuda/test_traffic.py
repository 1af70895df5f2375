"""`benchmarks.traffic` counts what it says, and our steps stay within their budgets."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import pretend_cuda
from adaptpoint import ops
from pretend_cuda import shim

BUDGETS = {  # ops, and gigabytes at batch 4
    "adaptpoint_pointnext_scanobjectnn": (1400, 2.8),
    "robust_pointnext_scanobjectnn": (700, 1.6),
}


@pytest.mark.slow
def test_a_step_stays_within_its_budget():
    if why := shim.obstacle():
        pytest.skip(why)
    command = [sys.executable, "-m", "benchmarks.traffic", *BUDGETS, "--batch", "4", "--json"]
    counted = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    for config, (most_ops, most_gigabytes) in BUDGETS.items():
        assert 0 < counted[config]["ops"] <= most_ops
        assert 0 < counted[config]["gigabytes"] <= most_gigabytes


@pytest.mark.gpu
@pytest.mark.skipif(not pretend_cuda.is_installed(), reason="runs on the pretend device")
@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (lambda values, index: values + values, 3 * 800),
        (lambda values, index: values.zero_(), 800),
        (lambda values, index: values.mul_(values[0, 0]), 2 * 800 + 40),
        (lambda values, index: ops.gather(values, index[:, 0]), 48 + 2 * 240),
        # The features and the index are read; the maxima and their winners are written.
        (ops.neighbor_max, 800 + 48 + 2 * 80),
    ],
)
def test_an_op_counts_each_byte_that_it_reads_or_writes(work, expected):
    from benchmarks.counting import bytes_moved

    from pretend_cuda.events import observing

    values, index = torch.rand(2, 10, 10).cuda(), torch.randint(10, (2, 1, 3)).cuda()
    work(values, index)  # a kernel's check comes first
    issued = []
    with observing(issued.append):
        work(values, index)
    assert [bytes_moved(op) for op in issued if not op.name.startswith("empty")] == [expected]
