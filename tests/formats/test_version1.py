"""What the first release wrote still opens whole.

The archive holds four tiny runs of two epochs, a suite and an attack, all from commit 8be7c0e,
and in `answers.json` what that commit's models said about `scans/a/0.npy`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.adversarial.campaign import Campaign
from adaptpoint.datasets import GeneratedSuite, ScanFolder, StoredSuite, SyntheticShapes
from helpers import TINY_DATA, as_flags, refusal, results_in, run, stored

NAMES = {
    "plain": "plain_pointnext_synthetic",
    "adaptpoint": "adaptpoint_pointnext_synthetic",
    "robust": "robust_pointnext_folder",
    "parts": "plain_pointnext_syntheticparts",
}
# Version 1 recorded the clouds' size, but not these.
SIZES = {key: value for key, value in TINY_DATA.items() if "num_points" not in key}


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("version1.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def data_flags(kind):
    return ["--data-root", "scans"] if kind == "robust" else as_flags(SIZES)


@pytest.mark.parametrize("kind", NAMES)
def test_a_checkpoint_gives_the_answers_that_it_gave(released, kind):
    answers = json.loads((released / "answers.json").read_text())[kind]
    inferencer = apis.PointCloudInferencer(f"{kind}/epoch_2.pth", "cpu")
    logits = inferencer.forward(torch.from_numpy(np.load("scans/a/0.npy"))[None])
    assert_close(logits.flatten()[:50], torch.tensor(answers["logits"]), atol=1e-5, rtol=1e-4)
    (prediction,) = inferencer("scans/a/0.npy", category="chair" if kind == "parts" else None)[
        "predictions"
    ]
    assert prediction["score"] == pytest.approx(answers["score"], abs=1e-3)


@pytest.mark.parametrize("kind", NAMES)
def test_a_checkpoint_scores_as_it_did_with_no_config(released, kind):
    run(
        "test",
        f"{kind}/epoch_2.pth",
        "--work-dir",
        "new",
        "--baseline",
        f"{kind}/results.json",
        *data_flags(kind),
    )
    new, old = results_in(released / "new"), results_in(released / kind)
    assert (new["config"], new["recipe"], new["changes"]) == (NAMES[kind], old["recipe"], {})
    assert (new["samples"], new["clean"]) == (old["samples"], pytest.approx(old["clean"]))
    assert new["mOA"] == pytest.approx(old["mOA"])


@pytest.mark.parametrize("kind", NAMES)
def test_a_run_resumes(released, kind):
    split = (
        as_flags(
            {
                "train_dataloader.dataset.split_file": "robust/split.json",
                "train_dataloader.sampler.min_clouds": 0,
            }
        )
        if kind == "robust"
        else []
    )
    flags = [
        "--resume",
        "--epochs",
        3,
        "--clean-only",
        "--work-dir",
        kind,
        *data_flags(kind),
        *split,
    ]
    run("train", NAMES[kind], *flags)
    before, after = (stored(released / kind / f"epoch_{epoch}.pth") for epoch in (2, 3))
    assert (before["meta"]["format_version"], after["meta"]["format_version"]) == (1, 2)
    optimizer = after["optimizer"].get("model", after["optimizer"])
    assert {int(state["step"]) for state in optimizer["state"].values()} == {
        before["meta"]["iter"] * 3 // 2
    }
    if kind == "adaptpoint":
        key = "imitator.feature_extractor.stem.linear.weight"
        assert_close(
            after["state_dict"][f"method.{key}"], before["state_dict"][key], atol=5e-4, rtol=0
        )


def test_a_run_resumes_only_as_what_it_was(released, capsys):
    flags = ["--resume", "--epochs", 3, "--work-dir", "plain", *as_flags(SIZES)]
    assert "method.type is default, not AdaptPoint" in refusal(
        capsys, "train", NAMES["adaptpoint"], *flags
    )
    assert "other optimisers" in refusal(
        capsys, "train", NAMES["plain"], *flags, "optim_wrapper.optimizer.type=SGD"
    )


def test_its_training_scans_are_still_known(released, capsys):
    for path in list(released.glob("scans/*/*")):
        path.rename(path.with_name(f"renamed {path.name}"))
    assert "is trained on (8 of the 10" in refusal(
        capsys, "test", "robust/epoch_2.pth", "--data-root", "scans"
    )


def test_its_imitator_is_drawn(released):
    run(
        "show",
        "imitator",
        "adaptpoint/epoch_2.pth",
        "--count",
        2,
        "--out",
        "a.png",
        *as_flags(SIZES),
    )
    assert (released / "a.png").stat().st_size > 5000


def test_results_share_a_table_with_todays(released):
    run("test", "plain/epoch_2.pth", "--work-dir", "new", *as_flags(SIZES))
    text = apis.report(["adaptpoint", "new"], "report", baseline="plain/results.json")
    assert text.count("Accuracy (%)") == 1 and text.count("| adaptpoint_pointnext_synthetic") == 2
    assert "Instance mIoU" in apis.report(["parts", "robust"], "report")


def test_a_suite_is_read_and_its_seed_gives_the_same_clouds(released):
    dataset = SyntheticShapes("test", 1, 32)
    old, new = StoredSuite(dataset, "suite"), GeneratedSuite(dataset)
    for split in old.kind.splits:
        assert_close(old.load(split), new.load(split))
    run("test", "plain/epoch_2.pth", "--corrupted-root", "suite", "--work-dir", "new")
    assert (
        results_in(released / "new")["corruptions"] == results_in(released / "plain")["corruptions"]
    )


def test_attacked_clouds_are_taken_up_again(released, monkeypatch):
    old = json.loads((released / "attack/attacks.json").read_text())
    monkeypatch.delattr(Campaign, "_attacked")
    flags = ["--attacks", "perturb", "--rounds", 1, "--steps", 2, "--work-dir", "attack"]
    run("attack", "plain/epoch_2.pth", *flags, *as_flags(SIZES))
    new = json.loads((released / "attack/attacks.json").read_text())
    for ours, theirs in zip(new["rows"], old["rows"], strict=True):
        ours, theirs = (row | row.pop("attacks")["perturb"] for row in (ours, theirs))
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs)


def test_a_split_is_read_and_its_seed_draws_it_again(released):
    held_out = json.loads((released / "robust/split.json").read_text())["test"]
    for options in ({"split_file": "robust/split.json"}, {"split_seed": 3}):
        assert ScanFolder("scans", "test", 32, **options).identities().names == held_out
