"""Configs compose by name, and every one builds and takes a step."""

import importlib.util
import re

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import PARAM_SCHEDULERS, DefaultScope

from adaptpoint import catalog
from adaptpoint.apis import load_config
from adaptpoint.configuration.composing import compose
from adaptpoint.configuration.settings import differing, flatten
from adaptpoint.errors import InputError
from adaptpoint.registry import DATASETS
from helpers import assembled, run, shapes

METHODS, BACKBONES, DATASET_WORDS = map(catalog.words, ("method", "backbone", "dataset"))
EVERY_WORD = [
    *(f"{method}_pointnext_synthetic" for method in METHODS),
    *(f"adaptpoint_pointnext_{dataset}" for dataset in DATASET_WORDS),
    *("wolfmix_gdanet_modelnet10", "adaptpoint_pct_folder", "robust_dgcnn_modelnet40"),
    *("robust_pointnext_scanobjectnn", "advtrain_pointnext_shapenetpart"),
]
EVERY_NETWORK = [
    f"plain_{backbone}_{dataset}"
    for backbone in BACKBONES
    for dataset in ("modelnet40", "scanobjectnn", "shapenetpart")
    if (backbone, dataset) != ("simpleview", "shapenetpart")  # it has no per-point features
]
FILES = [name for name in catalog.config_names() if not name.startswith("defenses/")]
SLOW = sorted({*FILES, *EVERY_NETWORK} - {*EVERY_WORD})


@pytest.mark.parametrize(
    "name", [*sorted({*EVERY_WORD}), *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
)
def test_it_builds_and_takes_a_step(name):
    if "_sparse_" in name and not importlib.util.find_spec("spconv"):
        pytest.skip("needs spconv")
    cfg = load_config(name, epochs=1)
    cfg.model.head.num_classes = cfg.model.head.num_classes or 3
    if name.endswith("_folderparts"):
        cfg.model.head.num_parts = 5
    if "imitator" in (cfg.get("method") or {}):
        cfg.method.imitator.width = 8
    batch = {"points": shapes(2, 128), "label": torch.arange(2), "part": torch.randint(5, (2, 128))}
    trainer, optimizers = assembled(cfg)
    model = trainer.model if cfg.get("method") else trainer
    with DefaultScope.overwrite_default_scope("adaptpoint"):
        for schedule in cfg.param_scheduler:
            optimizer = optimizers["model"] if cfg.get("method") else optimizers
            PARAM_SCHEDULERS.build(
                {"end": 1, **schedule}, default_args=dict(optimizer=optimizer, epoch_length=2)
            )
    if "_folder" not in name:
        model.check_dataset(
            DATASETS.build({**cfg.test_dataloader.dataset, "lazy_init": True}).metainfo
        )
    before = model.head.output.weight.clone()
    assert all(value.isfinite() for value in trainer.train_step(batch, optimizers).values())
    assert not torch.equal(model.head.output.weight, before)


def test_a_shipped_file_is_what_its_name_composes_and_is_plain_mmengine():
    for name in (name for name in catalog.config_names() if "/" not in name):
        assert differing(flatten(load_config(name)), flatten(compose(*name.split("_")))) == [
            "work_dir"
        ], name
    for path in catalog.CONFIGS.rglob("*.py"):
        assert not re.search(r"_base_\.(pop|merge)|import", path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize("method", METHODS)
def test_the_model_and_its_optimiser_are_set_alike_under_every_method(method):
    options = {"model.backbone.width": 16, "optim_wrapper.optimizer.lr": 1e-3}
    trainer, optimizers = assembled(load_config(f"{method}_pointnext_synthetic", options=options))
    optimizer = optimizers["model"] if hasattr(trainer, "model") else optimizers
    assert getattr(trainer, "model", trainer).backbone.stem.out_features == 16
    assert {group["lr"] for group in optimizer.param_groups} == {1e-3}


def test_a_file_extends_any_name_and_mmengine_can_be_given_its_path(tmp_path):
    (tmp_path / "mine.py").write_text(
        'extends = "rsmix_rpc_modelnet10"\nmodel = dict(head=dict(dropout=0))'
    )
    mine, base = (
        load_config(tmp_path / "mine.py"),
        Config.fromfile(catalog.config_path("rsmix_rpc_modelnet10")),
    )
    assert differing(flatten(mine), flatten(base)) == ["model.head.dropout", "work_dir"]


def test_names_of_the_first_release_still_lead_to_their_recipes():
    assert load_config("ablations/frozen_pointnext_modelnet10").method.adversarial is False
    assert load_config("configs/percloud_pointnext_modelnet40.py").method.per_cloud_feedback
    assert load_config("adaptpoint_pointnext_scanobjectnn_no_mask").method.imitator.mask is False
    assert load_config("plain_dgcnn_modelnet10").train_cfg.max_epochs == 250  # not rsmix_paper/'s


def test_list_shows_the_words_and_prints_a_config_that_reads_back(capsys):
    run("list")
    assert re.search(
        r"methods: .*wolfmix\nbackbones: .*pointnext.*datasets: .*folder",
        capsys.readouterr().out,
        re.S,
    )
    run("list", "adaptpoint_dgcnn_folder", "--cfg-options", "method.beta=3")
    printed = Config.fromstring(capsys.readouterr().out, ".py")
    assert (printed.method.beta, printed.model.backbone.type) == (3, "DGCNN")


def test_a_composed_name_has_its_backbones_recipe_and_its_methods_steps():
    cfg = load_config("wolfmix_gdanet_modelnet10")
    assert (cfg.model.backbone.type, cfg.train_cfg.max_epochs) == ("GDANet", 350)
    assert [step.type for step in cfg.data_preprocessor.augmentations] == ["PointWOLF", "RSMix"]


def test_no_real_dataset_falls_back_to_the_built_in_shapes():
    with pytest.raises(InputError, match=r"main_split: no such folder.*--data-root"):
        DATASETS.build(load_config("plain_pointnext_scanobjectnn").train_dataloader.dataset)


def test_epochs_rescale_every_schedule():
    schedule = load_config("adaptpoint_pointnext_scanobjectnn", epochs=10).param_scheduler[0]
    assert (schedule.T_max, schedule.end) == (8, 9)
    cfg = load_config("rsmix_paper/plain_pointnet_modelnet40", epochs=502)
    assert cfg.param_scheduler[0].step_size == cfg.custom_hooks[0].step_size == 25000
