import ctypes
import json
import math
import shutil

import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.models import Classifier
from helpers import stored, tiny_config

KEPT = {"test_cfg.clean_only": True, "default_hooks.checkpoint.max_keep_ckpts": -1}
RECIPES = {
    "adaptpoint": {"randomness.seed": None, "optim_wrapper.accumulative_counts": 3},
    "pointaugment": {"method.augmentor.width": 16},
    "robust": {"data_preprocessor.front_end.0.count": 32},
    "wolfmix": {
        "train_dataloader.num_workers": 1,
        "train_dataloader.dataset.pipeline": [dict(type="PointWOLF")],
    },
    "plain": {
        "param_scheduler": [dict(type="TrainingPlateauLR", factor=0.5, patience=0, threshold=0.9)]
    },
}


def logged(folder, key):
    lines = (
        json.loads(line)
        for path in folder.glob("*/vis_data/scalars.json")
        for line in path.read_text().splitlines()
    )
    return {line["iter"]: line[key] for line in lines}


@pytest.mark.parametrize("method", RECIPES)
def test_a_resumed_run_equals_one_left_alone_bit_for_bit(method, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    apis.train(tiny_config(method, whole, 4, KEPT | RECIPES[method]))
    resumed.mkdir()
    shutil.copy(whole / "epoch_2.pth", resumed)
    apis.train(tiny_config(method, resumed, 4, KEPT | RECIPES[method] | {"resume": True}))
    first, second = (stored(folder / "epoch_4.pth") for folder in (whole, resumed))
    assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)
    for name in first["optimizer"] if "model" in first["optimizer"] else [None]:
        ours, theirs = (own["optimizer"].get(name, own["optimizer"]) for own in (first, second))
        assert_close(ours["state"], theirs["state"], rtol=0, atol=0)
        assert ours["param_groups"] == theirs["param_groups"]
    assert not (resumed / "epoch_1.pth").exists()


def test_the_load_of_the_machine_does_not_set_a_runs_thread_count(tmp_path, monkeypatch):
    openmp = ctypes.CDLL(torch._C.__file__)
    if not hasattr(openmp, "omp_set_dynamic"):
        pytest.skip("this torch does not show its OpenMP")
    openmp.omp_set_dynamic(1)  # as importing conda-forge's OpenCV does
    during, loss = [], Classifier.loss
    monkeypatch.setattr(
        Classifier, "loss", lambda *given: during.append(openmp.omp_get_dynamic()) or loss(*given)
    )
    apis.train(tiny_config("plain", tmp_path, 1, KEPT))
    after = openmp.omp_get_dynamic()
    openmp.omp_set_dynamic(0)
    assert (during, after) == ([0, 0], 1)  # the host program gets its setting back


def test_with_more_epochs_the_schedules_follow_and_the_log_says_so(tmp_path):
    for epochs in (2, 4):
        apis.train(tiny_config("adaptpoint", tmp_path, epochs, KEPT | {"resume": True}))
    rates = logged(tmp_path, "model.lr")
    for epoch in (3, 4):
        assert rates[2 * epoch] == pytest.approx(
            1e-6 + (2e-3 - 1e-6) * (1 + math.cos(math.pi * (epoch - 1) / 4)) / 2
        )
    assert logged(tmp_path, "beta")[6] == pytest.approx(2 + 5 / 7)
    assert any(
        "set for 2 epochs and now has 4" in path.read_text() for path in tmp_path.glob("*/*.log")
    )


@pytest.mark.parametrize(
    "options", [{"batch_size": 9, "drop_last": False}, {"batch_size": 9}, {"batch_size": 64}]
)
def test_a_lone_last_cloud_or_a_set_smaller_than_a_batch_trains(tmp_path, options):
    apis.train(
        tiny_config(
            "adaptpoint",
            tmp_path,
            1,
            KEPT | {f"train_dataloader.{key}": value for key, value in options.items()},
        )
    )
    assert stored(tmp_path / "epoch_1.pth")["meta"]["iter"] == 1 + ("drop_last" in options)
