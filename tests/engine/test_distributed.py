"""Real processes over gloo, on 127.0.0.1."""

import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint.models.layers import EdgeConv, dense_stack
from helpers import TINY_ADAPTPOINT, as_flags, run, shapes, stored, write_h5

TOOLS = Path(__file__).parents[2] / "tools"
NAME = "adaptpoint_pointnext_synthetic"
ENVIRONMENT = {
    "PYTHON": sys.executable,
    "PYTHONPATH": str(Path(__file__).parent),
    "GLOO_SOCKET_IFNAME": "lo",
    "CUDA_VISIBLE_DEVICES": "",
}
# Eleven shapes a class: 110 test clouds, which neither 3 nor 4 divides.
OPTIONS = TINY_ADAPTPOINT | {
    "test_dataloader.dataset.per_class": 11,
    "train_dataloader.batch_size": 2,
}


def tool(name, *arguments, succeeds=True, **variables):
    command = ["bash", TOOLS / name, *map(str, arguments)]
    done = subprocess.run(
        command,
        env=os.environ | ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stderr


def spied_config(folder, settings=""):
    path = folder / "spied.py"
    path.write_text(
        f"_base_ = {str(TOOLS.parent / 'configs' / f'{NAME}.py')!r}\n"
        "custom_imports = dict(imports=['spy'])\n"
        f"custom_hooks = [dict(type='SpyHook', {settings})]\n"
    )
    return path


def train_on_two(folder, *flags):
    options = OPTIONS | {
        "sync_bn": True,
        "method.optim_wrapper.imitator.accumulative_counts": 2,
        "default_hooks.checkpoint.max_keep_ckpts": -1,
    }
    arguments = [
        "--epochs",
        4,
        "--amp",
        "--auto-scale-lr",
        "--clean-only",
        "--work-dir",
        folder,
        *flags,
    ]
    tool("dist_train.sh", spied_config(folder), 2, *arguments, *as_flags(options))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    train_on_two(folder)
    return folder


@pytest.mark.slow
def test_ranks_stay_in_step_and_see_different_augmentations(trained):
    first, second = (stored(trained / f"rank{rank}.spy") for rank in (0, 1))
    assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert_close(first["weights"], stored(trained / "epoch_4.pth")["state_dict"], rtol=0, atol=0)
    assert not torch.equal(first["imitated"], second["imitated"]) and not torch.equal(
        first["draw"], second["draw"]
    )
    assert first["lr"]["lr"] == [pytest.approx(1e-4 * 2 * 2 / 16)]


@pytest.mark.slow
def test_two_processes_resume_bit_for_bit_and_one_can_take_over(trained, tmp_path, monkeypatch):
    shutil.copy(trained / "epoch_2.pth", tmp_path)
    train_on_two(tmp_path, "--resume")
    assert_close(
        stored(tmp_path / "epoch_4.pth")["state_dict"],
        stored(trained / "epoch_4.pth")["state_dict"],
        rtol=0,
        atol=0,
    )
    monkeypatch.syspath_prepend(Path(__file__).parent)
    run(
        "train",
        spied_config(tmp_path),
        "--epochs",
        5,
        "--resume",
        "--clean-only",
        "--work-dir",
        tmp_path,
        *as_flags(OPTIONS),
    )
    assert stored(tmp_path / "epoch_5.pth")["meta"]["iter"] == 25


@pytest.mark.slow
def test_three_processes_score_as_one_does(trained, tmp_path):
    arguments = (trained / "epoch_4.pth",)
    run("test", *arguments, "--work-dir", tmp_path / "1", *as_flags(OPTIONS))
    tool("dist_test.sh", *arguments, 3, "--work-dir", tmp_path / "3", *as_flags(OPTIONS))
    one, three = (json.loads((tmp_path / name / "results.json").read_text()) for name in "13")
    kept = [dict(np.load(tmp_path / name / "predictions.npz")) for name in "13"]
    assert np.array_equal(kept[0]["predicted"], kept[1]["predicted"])
    assert one == three and sum(map(sum, three["clean_details"]["confusion"])) == 110


@pytest.mark.slow
def test_each_of_modelnets_test_shapes_counts_once_on_three_processes(tmp_path):
    labels = torch.arange(2468) % 40
    write_h5(tmp_path / "ply_data_train0.h5", shapes(4, 32), labels[:4])
    write_h5(tmp_path / "ply_data_test0.h5", torch.rand(2468, 32, 3), labels)
    options = {f"{split}_dataloader.dataset.num_points": 32 for split in ("train", "test")}
    options |= {"model.backbone.width": 4, "test_dataloader.batch_size": 32}
    name, flags = "plain_pointnext_modelnet40", ["--data-root", tmp_path, "--clean-only"]
    run("train", name, "--epochs", 1, "--work-dir", tmp_path / "1", *flags, *as_flags(options))
    arguments = name, tmp_path / "1/epoch_1.pth", 3, "--work-dir", tmp_path / "3"
    tool("dist_test.sh", *arguments, *flags, *as_flags(options))
    for folder in "13":
        results = json.loads((tmp_path / folder / "results.json").read_text())
        assert list(map(sum, results["clean_details"]["confusion"])) == labels.bincount().tolist()


@pytest.mark.slow
def test_a_dead_rank_fails_a_torchrun_job(tmp_path):
    arguments = spied_config(tmp_path, "dies=True"), 2, "--work-dir", tmp_path, *as_flags(OPTIONS)
    assert "exitcode: 3" in tool("dist_train.sh", *arguments, succeeds=False)


@pytest.mark.slow
def test_slurm_tasks_find_each_other_and_a_dead_rank_fails_the_job(tmp_path):
    """Stand-ins for Slurm start the tasks here, and do not kill the survivor."""
    scripts = {
        "scontrol": "echo 127.0.0.1",
        "srun": """while [[ $1 != bash ]]; do shift; done
            export SLURM_NTASKS=2 SLURM_JOB_ID=$$ SLURM_JOB_NODELIST=here
            SLURM_PROCID=1 SLURM_LOCALID=1 "$@" & second=$!
            SLURM_PROCID=0 SLURM_LOCALID=0 "$@"; first=$?
            wait $second; echo "$first $?" >"$(dirname "$0")/codes"; exit $first""",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    arguments = spied_config(tmp_path, "dies=True"), "--work-dir", tmp_path, *as_flags(OPTIONS)
    tool(
        "slurm_train.sh",
        "cpu",
        "job",
        *arguments,
        succeeds=False,
        GPUS="2",
        PATH=f"{tmp_path}:{os.environ['PATH']}",
    )
    assert (tmp_path / "codes").read_text().split() == ["1", "3"]


def test_synchronised_norms_pool_the_ranks_moments(monkeypatch):
    """With a stand-in for the other rank, whose batch is the same but for a shift."""
    from adaptpoint.models.layers import dense

    whole = torch.nn.ModuleList([dense_stack([3, 4]), EdgeConv(3, [4])])
    synced = torch.nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole))
    clouds = torch.randn(4, 9, 3) + torch.tensor([0, 0, 2, 2])[:, None, None]
    index = torch.randint(9, (4, 9, 3))
    expected, sent = (whole[0](clouds)[:2], whole[1](clouds, index)[:2]), []
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(dense, "all_reduce", lambda moments: sent.append(moments) or moments)
    synced[0](clouds[2:]), synced[1](clouds[2:], index[2:])
    monkeypatch.setattr(dense, "all_reduce", lambda moments: moments + sent.pop(0))
    assert_close((synced[0](clouds[:2]), synced[1](clouds[:2], index[:2])), expected)
