"""Few scans: enough steps, validation, fine-tuning and repeats."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint.datasets import BalancedSampler, ScanFolder
from helpers import as_flags, refusal, results_in, run, stored, write_scans

OPTIONS = {f"{split}_dataloader.dataset.num_points": 32 for split in ("train", "test")}
OPTIONS |= {"model.backbone.width": 4, "train_dataloader.sampler.min_clouds": 0}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(root, *flags, name="plain_pointnext_folder", work_dir="run"):
    usual = ["--data-root", root, "--work-dir", work_dir, "--epochs", 2, "--clean-only"]
    return ["train", name, *usual, *flags, *as_flags(OPTIONS)]


def names(root, split, **options):
    return set(ScanFolder(root, split, 32, **options).identities().names)


def test_an_epoch_has_enough_clouds_every_scan_and_more_of_a_rare_class(tmp_path):
    write_scans(tmp_path, "train/{label}/{n}.npy", 32, "a")
    write_scans(tmp_path, "train/{label}/{n}.npy", 2, "b", seed=1)
    write_scans(tmp_path, "test/{label}/{n}.npy", 1, seed=2)
    dataset = ScanFolder(tmp_path, "train", 32)
    sampler = BalancedSampler(dataset, min_clouds=200, seed=0)
    first = list(sampler)
    assert dataset.clouds["label"][first].bincount().tolist() == [160, 40] and len(sampler) == 200
    assert set(first) == set(range(34)) and list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


@pytest.mark.parametrize("by_folder", [True, False])
def test_validation_scans_choose_a_best_checkpoint_and_are_neither_trained_on_nor_tested(
    tmp_path, capsys, by_folder
):
    for seed, split in enumerate(("train", "val", "test") if by_folder else ("", "x", "y")):
        write_scans(
            tmp_path / "scans",
            "{label}/" + (f"{split}/" if by_folder else split) + "{n}.npy",
            3,
            seed=seed,
        )
    run(*train("scans", *([] if by_folder else ["--val-share", 0.3])))
    split = json.loads((tmp_path / "run/split.json").read_text())
    assert [len(split[name]) for name in ("train", "val", "test")] == (
        [6, 6, 6] if by_folder else [10, 4, 4]
    )
    assert len({*split["train"], *split["val"], *split["test"]}) == 18
    assert capsys.readouterr().out.count("validation accuracy") == 2
    (best,) = tmp_path.glob("run/best_accuracy_epoch_*.pth")
    run("test", best, "--clean-only", "--work-dir", "best")
    assert np.load("best/predictions.npz")["names"].tolist() == split["test"]
    assert "came after training" not in capsys.readouterr().out


def test_the_test_set_never_chooses_a_checkpoint(tmp_path, capsys):
    for seed, split in enumerate(("train", "val")):
        write_scans(tmp_path / "scans", split + "/{label}/{n}.npy", 3, seed=seed)
    run(*train("scans"))  # here the val folder is the test set
    assert not list(tmp_path.glob("run/best*"))
    write_scans(tmp_path / "scans", "test/{label}/{n}.npy", 1, seed=1)
    assert "val/a/0.npy has the same points as test/a/0.npy" in refusal(capsys, *train("scans"))


def test_folds_are_even_and_hold_each_scan_out_once(tmp_path):
    root = write_scans(tmp_path, "{label}/{n}.npy", 4, "abc")
    folds = [names(root, "test", fold=(k, 3)) for k in range(3)]
    assert list(map(len, folds)) == [4, 4, 4] and len(set.union(*folds)) == 12
    assert names(root, "train", fold=(0, 3)) == folds[1] | folds[2]


@pytest.mark.parametrize("method", ["plain", "adaptpoint"])
def test_a_frozen_backbone_stays_exactly_as_it_was(tmp_path, capsys, method):
    run(*train(write_scans(tmp_path / "old", "{label}/{n}.npy"), work_dir="first"))
    root, name = (
        write_scans(tmp_path / "new", "{label}/{n}.npy", 3, "abc", seed=1),
        f"{method}_pointnext_folder",
    )
    small = ["method.imitator.width=4"] if method == "adaptpoint" else []
    run(*train(root, "--finetune", "first/epoch_2.pth", "--freeze-backbone", name=name), *small)
    old, first, last = (
        stored(path)["state_dict"]
        for path in ("first/epoch_2.pth", "run/epoch_1.pth", "run/epoch_2.pth")
    )
    keys = [key for key in old if key.startswith("backbone.")]
    assert_close([old[key] for key in keys], [last[key] for key in keys], rtol=0, atol=0)
    assert not torch.equal(first["head.output.weight"], last["head.output.weight"])
    assert "only with --finetune" in refusal(capsys, *train(root, "--freeze-backbone"))
    line = refusal(
        capsys,
        "train",
        "plain_pointnet_folder",
        "--data-root",
        root,
        "--finetune",
        "first/epoch_2.pth",
    )
    assert (
        "holds a PointNeXt, not a PointNet; train a config with the backbone of plain_pointnext"
        in line
    )


def test_seeds_run_in_turn_each_in_its_own_folder(tmp_path):
    run(*train(write_scans(tmp_path / "scans", "{label}/{n}.npy"), "--seeds", 3, 4))
    assert [results_in(tmp_path / f"run/seed{seed}")["seed"] for seed in (3, 4)] == [3, 4]


def test_cross_validation_scores_every_scan_once(tmp_path, capsys):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 4)
    run(*train(root, "--folds", 2))
    results, scored = results_in(tmp_path / "run"), np.load("run/predictions.npz")["names"]
    assert (results["samples"], len(results["folds"]), len(set(scored))) == (8, 2, 8)
    assert "All 2 folds together" in capsys.readouterr().out
    assert "only a folder" in refusal(capsys, "train", "plain_pointnext_synthetic", "--folds", 2)
