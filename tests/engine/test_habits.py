"""What users of other OpenMMLab projects expect to work."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmengine.runner import Runner
from torch.testing import assert_close

from adaptpoint import apis, catalog
from adaptpoint.cli import main
from adaptpoint.datasets import SyntheticShapes
from adaptpoint.engine import AdaptPointRunner, devices
from adaptpoint.engine.launching import detect_launcher, job_variables
from adaptpoint.engine.schedules import NormMomentumHook
from adaptpoint.errors import InputError
from adaptpoint.models import Backbone, Classifier, Encoding, Imitator, PointNeXt
from adaptpoint.registry import DATASETS, MODELS
from helpers import (
    TINY_ADAPTPOINT,
    TINY_DATA,
    TINY_PLAIN,
    as_flags,
    refusal,
    run,
    shapes,
    stored,
    tiny_config,
)

CLEAN = {"test_cfg.clean_only": True}
EMA = {"custom_hooks": [dict(type="EMAHook", momentum=0.1)]}


def logged(folder, key):
    lines = next(folder.glob("*/vis_data/scalars.json")).read_text().splitlines()
    return [line[key] for line in map(json.loads, lines) if key in line]


def confidences(folder):
    return np.load(folder / "predictions.npz")["confidence"].tolist()


def validating(cfg, **dataset):
    cfg.val_dataloader = cfg.test_dataloader | {
        "dataset": cfg.test_dataloader.dataset | {"seed": 1} | dataset
    }
    cfg.val_cfg, cfg.val_evaluator = {}, cfg.test_evaluator
    return cfg


def test_a_method_keeps_its_schedule_and_logs_beside_custom_hooks(tmp_path):
    apis.train(
        tiny_config(
            "adaptpoint", tmp_path, 2, CLEAN | {"custom_hooks": [dict(type="EmptyCacheHook")]}
        )
    )
    assert logged(tmp_path, "beta") == pytest.approx([2 + 1 / 3, 3]) and logged(
        tmp_path, "masked_share"
    )
    assert list(tmp_path.glob("*/vis_data/vis_image/imitated_2.png"))


@pytest.mark.parametrize("method", ["plain", "adaptpoint"])
def test_averaged_weights_are_the_ones_saved_scored_and_resumed(tmp_path, method):
    options = CLEAN | EMA | {"optim_wrapper.optimizer.lr": 0.1}
    apis.train(tiny_config(method, tmp_path / "run", 2, options))
    saved = stored(tmp_path / "run/epoch_2.pth")
    assert not torch.equal(
        saved["state_dict"]["head.output.bias"], saved["ema_state_dict"]["module.head.output.bias"]
    )
    apis.test(tmp_path / "run/epoch_2.pth", work_dir=tmp_path / "bare", options=CLEAN)
    again = apis.test(
        tiny_config(method, tmp_path / "configured", 2, options), tmp_path / "run/epoch_2.pth"
    )
    expected = confidences(tmp_path / "run")
    assert (
        confidences(tmp_path / "bare") == confidences(tmp_path / "configured") == expected
        and not again["changes"]
    )
    (tmp_path / "run/epoch_2.pth").unlink()
    for _ in range(2):  # the second time there is nothing left to train
        run("train", f"{method}_pointnext_synthetic", "--resume", "--work-dir", tmp_path / "run")
        assert_close(
            stored(tmp_path / "run/epoch_2.pth")["state_dict"], saved["state_dict"], rtol=0, atol=0
        )
        assert confidences(tmp_path / "run") == expected


@pytest.mark.parametrize("wrapper", ["RepeatDataset", "ConcatDataset"])
def test_a_wrapped_dataset_trains_resumes_and_is_guarded(tmp_path, wrapper):
    cfg = tiny_config("plain", tmp_path, 1, CLEAN)
    inner = cfg.train_dataloader.dataset
    options = (
        dict(times=2, dataset=inner)
        if wrapper == "RepeatDataset"
        else dict(datasets=[inner, inner | {"seed": 5}])
    )
    cfg.train_dataloader.dataset = dict(type=wrapper, **options)
    apis.train(cfg)
    run("train", "plain_pointnext_synthetic", "--resume", "--epochs", 2, "--work-dir", tmp_path)
    assert stored(tmp_path / "epoch_2.pth")["meta"]["iter"] == 8
    with pytest.raises(InputError, match="train cloud 0 has the same points"):
        apis.test(
            tmp_path / "epoch_2.pth",
            work_dir=tmp_path,
            options={"test_dataloader.dataset.split": "train"},
        )


@DATASETS.register_module(force=True)
class Listed(BaseDataset):
    METAINFO = {"classes": SyntheticShapes.classes}

    def __init__(self, seed):
        self.seed = seed
        super().__init__()

    def load_data_list(self):
        return [
            {"points": cloud.numpy(), "label": n}
            for n, cloud in enumerate(shapes(10, 64, self.seed))
        ]


@pytest.mark.slow
def test_any_base_dataset_trains_and_scores(tmp_path):
    cfg = tiny_config("wolfmix", tmp_path)
    cfg.train_dataloader.dataset, cfg.test_dataloader.dataset = (
        dict(type="Listed", seed=seed) for seed in (1, 2)
    )
    results = apis.train(cfg)
    assert apis.test(cfg, tmp_path / "epoch_1.pth") == results and len(results["corruptions"]) == 7
    assert apis.PointCloudInferencer(tmp_path / "epoch_1.pth").num_points == 64
    cfg.test_dataloader.dataset.seed = 1
    with pytest.raises(InputError, match="has the same points"):
        apis.train(cfg)


def test_validation_keeps_one_best_checkpoint_and_also_runs_alone(tmp_path, capsys, monkeypatch):
    scores = iter([0.2, 0.5, 0.3, 0.4])
    monkeypatch.setattr(
        "adaptpoint.evaluation.Accuracy.compute_metrics", lambda *_: {"accuracy": next(scores, 0.0)}
    )
    cfg = validating(
        tiny_config(
            "adaptpoint", tmp_path, 3, CLEAN | {"default_hooks.checkpoint.save_best": "auto"}
        )
    )
    assert apis.train(cfg)["checkpoint"] == "epoch_3.pth"
    assert "validation accuracy 50.0%" in capsys.readouterr().out and logged(
        tmp_path, "accuracy"
    ) == [0.2, 0.5, 0.3]
    run(
        "train", "adaptpoint_pointnext_synthetic", "--resume", "--epochs", 4, "--work-dir", tmp_path
    )
    monkeypatch.undo()
    (best,) = tmp_path.glob("best_*")
    assert (best.name, stored(best)["meta"]["epoch"]) == ("best_accuracy_epoch_2.pth", 2)
    cfg.load_from = str(best)
    assert 0 <= AdaptPointRunner.from_cfg(cfg).val()["accuracy"] <= 1 and list(
        tmp_path.glob("best_*")
    ) == [best]
    with pytest.raises(InputError, match="has the same points"):
        apis.train(validating(tiny_config("plain", tmp_path), split="train", seed=0))


def test_mmengines_own_runner_trains_resumes_and_scores_a_shipped_config(tmp_path):
    cfg = Config.fromfile(catalog.CONFIGS / "adaptpoint_pointnext_synthetic.py")
    cfg.merge_from_dict(
        TINY_ADAPTPOINT | CLEAN | {"work_dir": str(tmp_path), "train_cfg.max_epochs": 1}
    )
    Runner.from_cfg(validating(cfg)).train()
    cfg.resume, cfg.train_cfg.max_epochs, cfg.experiment_name = True, 2, "resumed"
    runner = Runner.from_cfg(cfg)
    runner.train()
    results = runner.test()
    first, second = (stored(tmp_path / f"epoch_{epoch}.pth")["state_dict"] for epoch in (1, 2))
    key = "method.imitator.feature_extractor.stem.linear.weight"
    assert 0 < (first[key] - second[key]).abs().max() < 1e-3
    assert apis.test(tmp_path / "epoch_2.pth", work_dir=tmp_path, options=CLEAN) == results


def test_modules_can_stand_in_for_their_configs(tmp_path):
    cfg = apis.load_config(
        "adaptpoint_pointnext_synthetic", work_dir=tmp_path, epochs=1, options=TINY_DATA | CLEAN
    )
    cfg.model.backbone, cfg.method.imitator = PointNeXt(width=2), Imitator(width=4)
    assert apis.train(cfg)["samples"] == 10
    assert stored(tmp_path / "epoch_1.pth")["state_dict"]["backbone.stem.weight"].shape == (2, 3)
    assert apis.test(cfg, tmp_path / "epoch_1.pth")["samples"] == 10
    for use in (apis.test, apis.PointCloudInferencer):
        with pytest.raises(InputError, match="the Python object <PointNeXt>"):
            use(tmp_path / "epoch_1.pth")


def test_a_pretrained_backbone_is_loaded_by_init_cfg(tmp_path):
    apis.train(tiny_config("adaptpoint", tmp_path / "a", options=CLEAN))
    init_cfg = dict(
        type="Pretrained", checkpoint=str(tmp_path / "a/epoch_1.pth"), prefix="backbone."
    )
    options = {"model.backbone.init_cfg": init_cfg, "optim_wrapper.optimizer.lr": 0}
    apis.train(tiny_config("adaptpoint", tmp_path / "b", options=CLEAN | options, seed=1))
    assert_close(
        *(
            stored(tmp_path / name / "epoch_1.pth")["state_dict"]["backbone.stem.weight"]
            for name in "ab"
        )
    )


def test_init_cfg_reaches_a_methods_networks_and_carries_what_its_file_trained_on(tmp_path):
    apis.train(tiny_config("adaptpoint", tmp_path / "a", options=CLEAN))
    first = stored(tmp_path / "a/epoch_1.pth")
    first["meta"]["training_set"]["prints"] += 5  # as if it had trained on other clouds
    torch.save(first, tmp_path / "first.pth")
    pretrained = dict(type="Pretrained", checkpoint=str(tmp_path / "first.pth"))
    options = {
        "model.backbone.init_cfg": pretrained | dict(prefix="backbone."),
        "method.imitator.init_cfg": pretrained | dict(prefix="method.imitator."),
        "method.optim_wrapper.imitator.optimizer.lr": 0,
    }
    apis.train(tiny_config("adaptpoint", tmp_path / "b", options=CLEAN | options, seed=1))
    second = stored(tmp_path / "b/epoch_1.pth")
    key = next(key for key in first["state_dict"] if key.startswith("method.imitator."))
    assert_close(second["state_dict"][key], first["state_dict"][key])
    counts = [len(each["meta"]["training_set"]["prints"]) for each in (first, second)]
    assert counts[1] == 2 * counts[0]


@pytest.mark.parametrize("counts", [1, 8])
def test_a_batch_of_one_is_refused_with_the_cause(tmp_path, capsys, counts):
    options = TINY_PLAIN | {
        "train_dataloader.batch_size": 1,
        "optim_wrapper.accumulative_counts": counts,
    }
    assert "batch norms" in refusal(
        capsys, "train", "plain_pointnext_synthetic", "--work-dir", tmp_path, *as_flags(options)
    )


@MODELS.register_module(force=True)
class Mistyped(Backbone):
    def __init__(self, early=False):
        super().__init__(3, 3, [3])
        self.weight = torch.zeros(1).sqeeze() if early else None

    def encode(self, cloud):
        return Encoding(cloud.amx(1), [])


@pytest.mark.parametrize("early", [False, True])
def test_a_typo_in_ones_own_code_keeps_its_traceback(tmp_path, early):
    (tmp_path / "mine.py").write_text(
        f"extends = 'plain_pointnext_synthetic'\n"
        f"model = dict(backbone=dict(_delete_=True, type='Mistyped', early={early}))"
    )
    with pytest.raises(AttributeError, match="'Tensor' object has no attribute") as raised:
        main(["train", str(tmp_path / "mine.py"), "--work-dir", str(tmp_path), "--clean-only"])
    assert raised.traceback[-1].name == ("__init__" if early else "encode")


def test_only_the_commands_change_the_allocator(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(devices.platform, "libc_ver", lambda: calls.append(1) or ("other", ""))
    apis.train(tiny_config("plain", tmp_path, options=CLEAN))
    apis.attack(
        apis.load_config(None, work_dir=tmp_path),
        [tmp_path / "epoch_1.pth"],
        ["knn"],
        ["none"],
        steps=1,
    )
    assert not calls
    run("test", tmp_path / "epoch_1.pth", "--clean-only", "--work-dir", tmp_path)
    assert calls


def test_norm_schedules_reach_two_dimensional_layers():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.BatchNorm2d(1))
    NormMomentumHook(20, 0.1, by_epoch=True).before_train_iter(
        SimpleNamespace(model=model, epoch=45, iter=7), 0
    )
    assert [norm.momentum for norm in model] == [0.025, 0.025]


STEP = dict(
    SLURM_PROCID="3", SLURM_LOCALID="1", SLURM_NTASKS="4", SLURM_JOB_ID="7", SLURM_STEP_ID="0"
)
STEP |= dict(SLURM_JOB_NODELIST="node[1-4]", SLURM_STEP_NODELIST="node[3-4]")


def test_slurms_master_is_the_steps_first_host_on_the_port_that_is_asked_for(tmp_path, monkeypatch):
    (tmp_path / "scontrol").write_text('#!/bin/sh\n[ "$3" = "node[3-4]" ] && echo node3 node4')
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    expected = dict(
        RANK="3", LOCAL_RANK="1", WORLD_SIZE="4", MASTER_ADDR="node3", MASTER_PORT="1234"
    )
    assert job_variables("slurm", STEP | {"MASTER_PORT": "1234"}) == expected
    assert job_variables("slurm", STEP | {"MASTER_PORT": "9"}, port=1234) == expected
    assert (
        len(
            {job_variables("slurm", STEP | {"SLURM_STEP_ID": step})["MASTER_PORT"] for step in "01"}
        )
        == 2
    )
    with pytest.raises(InputError, match="has not set SLURM_PROCID"):
        job_variables("slurm", {})


def test_a_bare_srun_is_one_job_and_a_batch_script_is_not(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert detect_launcher() == "none"
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    assert detect_launcher() == "slurm"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data_preprocessor.front_end": []},
        {
            "data_preprocessor.front_end": [],
            "data_preprocessor.test_transforms": [dict(type="ShufflePoints")],
        },
    ],
)
@pytest.mark.parametrize("defenses", [(), ("srs",)])
def test_cropping_cuts_added_points_before_anything_can_pick_them(options, defenses):
    steps = apis.load_config(
        "robust_pointnext_synthetic", defenses=defenses, options=options
    ).data_preprocessor
    model = Classifier(
        dict(type="PointNeXt", width=2), dict(num_classes=2), data_preprocessor=steps
    )
    marked = torch.cat([shapes(2, 700), (torch.arange(700) >= 512).expand(2, -1)[..., None]], 2)
    for crop, has_added in ((None, True), (512, False)):
        for batch in model.data_preprocessor.test_batches({"points": marked, "crop": crop}):
            assert batch["points"][..., 3].any() == has_added


def test_without_optimizers_still_only_the_last_checkpoint_is_calibrated(tmp_path):
    options = CLEAN | {"default_hooks.checkpoint.save_optimizer": False}
    apis.train(tiny_config("plain", tmp_path, 2, options))
    first, last = (stored(tmp_path / f"epoch_{epoch}.pth")["meta"] for epoch in (1, 2))
    assert not first.get("calibration") and last["calibration"]
