"""The commands from end to end on GPUs, real or pretend."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pretend_cuda
from helpers import TINY_ADAPTPOINT, as_flags, results_in, run, shapes, stored

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:.*slower torch form"),
]
needs_two = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")

TOOLS = Path(__file__).parents[2] / "tools"
NAME = "adaptpoint_pointnext_synthetic"
ON_LOOPBACK = {"PYTHON": sys.executable, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def training(folder, *flags, **options):
    options = TINY_ADAPTPOINT | {"default_hooks.checkpoint.max_keep_ckpts": -1} | options
    arguments = NAME, "--epochs", 2, "--clean-only", "--work-dir", folder, *flags
    return [*map(str, arguments), *as_flags(options)]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run("train", *training(folder))
    return folder / "epoch_2.pth"


def test_a_resumed_run_ends_where_the_whole_one_did(checkpoint, tmp_path):
    shutil.copy(checkpoint.with_name("epoch_1.pth"), tmp_path)
    run("train", *training(tmp_path, "--resume"))
    whole, resumed = stored(checkpoint), stored(tmp_path / "epoch_2.pth")
    assert resumed["meta"]["iter"] == whole["meta"]["iter"] == 4
    # On a real GPU, atomic sums differ in their last bits, and Adam turns that into whole steps.
    if pretend_cuda.is_installed():
        torch.testing.assert_close(resumed["state_dict"], whole["state_dict"], atol=0, rtol=0)


def test_scoring_covers_every_corruption(checkpoint, tmp_path):
    run("test", checkpoint, "--work-dir", tmp_path)
    results = results_in(tmp_path)
    assert results["clean"] == results_in(checkpoint.parent)["clean"]
    assert [len(scores) for scores in results["corruptions"].values()] == [5] * 7


def test_predict_and_an_export_agree(checkpoint, tmp_path, capsys):
    import onnxruntime

    cloud = shapes(1, 200).numpy()
    np.save(tmp_path / "scan.npy", cloud[0])
    capsys.readouterr()
    run("predict", checkpoint, tmp_path / "scan.npy", "--json")
    (answer,) = json.loads(capsys.readouterr().out)
    run("export", checkpoint, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert answer["label"] == classes[session.run(None, {"points": cloud})[0].argmax()]


def test_attacks_run(checkpoint, tmp_path):
    attacks = "--attacks", "perturb", "add-cd", "knn", "--rounds", 1, "--steps", 2
    run("attack", NAME, checkpoint, *attacks, "--work-dir", tmp_path)
    (report,) = tmp_path.glob("*.json")
    assert all(name in report.read_text() for name in ("perturb", "add-cd", "knn"))


def assert_trained_by_two(folder, output):
    assert "Kernels: Triton" in output
    assert stored(folder / "epoch_2.pth")["meta"]["iter"] == 2  # ten clouds, five for each process
    assert results_in(folder)["samples"] == 10


@needs_two
def test_torchrun_trains_over_nccl(tmp_path):
    name, *arguments = training(tmp_path, "--amp", sync_bn=True)
    done = subprocess.run(
        ["bash", TOOLS / "dist_train.sh", name, "2", *arguments],
        env=os.environ | ON_LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert_trained_by_two(tmp_path, done.stdout + done.stderr)


@needs_two
def test_the_tasks_of_a_slurm_step_train_over_nccl(tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    step = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2"}
    step |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    tasks = [
        subprocess.Popen(
            [sys.executable, TOOLS / "train.py", *training(tmp_path)],
            env=os.environ | ON_LOOPBACK | step | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
        )
        for rank in "01"
    ]
    try:
        assert [task.wait(600) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
    assert_trained_by_two(tmp_path, "".join(capfd.readouterr()))
