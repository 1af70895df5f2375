"""Every shipped config builds and takes a step."""

import importlib.util

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.registry import PARAM_SCHEDULERS, DefaultScope

from adaptpoint.apis import load_config
from adaptpoint.catalog import config_names
from adaptpoint.errors import InputError
from adaptpoint.registry import DATASETS, MODELS
from helpers import shapes


@pytest.mark.parametrize(
    "name",
    [
        *config_names(),
        "wolfmix_gdanet_modelnet10",
        "adaptpoint_pct_folder",
        "robust_dgcnn_modelnet40",
    ],
)
def test_it_builds_and_takes_a_step(name):
    if "_sparse_" in name and not importlib.util.find_spec("spconv"):
        pytest.skip("needs spconv")
    cfg = load_config(name, epochs=1)
    head = cfg.model.get("task", cfg.model).head
    head.num_classes = head.num_classes or 3
    if "imitator" in cfg.model:
        cfg.model.imitator.width = 8
    batch = {"points": shapes(2, 64), "label": torch.arange(2), "part": torch.randint(5, (2, 64))}
    with DefaultScope.overwrite_default_scope("adaptpoint"):
        model = MODELS.build({**cfg.model, "data_preprocessor": cfg.data_preprocessor})
        optimizers = build_optim_wrapper(model, cfg.optim_wrapper)
        schedules = (
            cfg.param_scheduler["task"]
            if isinstance(cfg.param_scheduler, dict)
            else cfg.param_scheduler
        )
        for schedule in schedules:
            own = optimizers["task"] if isinstance(cfg.param_scheduler, dict) else optimizers
            PARAM_SCHEDULERS.build(
                {"end": 1, **schedule}, default_args=dict(optimizer=own, epoch_length=2)
            )
    if not name.endswith("_folder"):
        model.check_dataset(
            DATASETS.build({**cfg.test_dataloader.dataset, "lazy_init": True}).metainfo
        )
    output = getattr(model, "task", model).head.output.weight
    before = output.clone()
    assert all(value.isfinite() for value in model.train_step(batch, optimizers).values())
    assert not torch.equal(output, before)


def test_a_composed_name_has_its_backbones_recipe_and_its_methods_steps():
    cfg = load_config("wolfmix_gdanet_modelnet10")
    assert (cfg.model.backbone.type, cfg.train_cfg.max_epochs) == ("GDANet", 350)
    assert [step.type for step in cfg.data_preprocessor.augmentations] == ["PointWOLF", "RSMix"]


def test_the_robust_front_end_follows_a_datasets_own_test_steps():
    steps = load_config("robust_pointnext_scanobjectnn").data_preprocessor
    assert [step.type for step in steps.test_transforms[:2]] == ["AppendHeight", "NormalizePoints"]
    assert steps.test_transforms[2:] == steps.resampling


def test_no_real_dataset_falls_back_to_the_built_in_shapes():
    with pytest.raises(InputError, match=r"main_split: no such folder.*--data-root"):
        DATASETS.build(load_config("plain_pointnext_scanobjectnn").train_dataloader.dataset)


def test_epochs_rescale_every_schedule():
    schedule = load_config("adaptpoint_pointnext_scanobjectnn", epochs=10).param_scheduler.task[0]
    assert (schedule.T_max, schedule.end) == (8, 9)
    cfg = load_config("rsmix_paper/plain_pointnet_modelnet40", epochs=502)
    assert cfg.param_scheduler[0].step_size == cfg.custom_hooks[0].step_size == 25000
