import json
import re
from pathlib import Path

import h5py
import pytest
import torch

import seeded
from adaptpoint.evaluation.baselines import PUBLISHED
from adaptpoint.models import PointNeXt
from helpers import (
    TINY_PLAIN,
    as_flags,
    refusal,
    results_in,
    run,
    shapes,
    stored,
    write_h5,
    write_scanobjectnn,
)

NAME = "adaptpoint_pointnext_scanobjectnn"
SMALL = as_flags(
    {"model.backbone.width": 4, "method.imitator.width": 8, "train_dataloader.batch_size": 2}
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanobjectnn")
    run(
        "train",
        NAME,
        "--data-root",
        write_scanobjectnn(folder / "data", 4),
        "--epochs",
        1,
        "--work-dir",
        folder,
        *SMALL,
    )
    run("corrupt", NAME, "--data-root", folder / "data", "--out", folder / "suite")
    return folder


def score(trained, folder, *flags):
    run("test", NAME, trained / "epoch_1.pth", "--work-dir", folder, *flags, *SMALL)
    return results_in(folder)


@pytest.fixture
def sizes_fed(monkeypatch):
    sizes, encode = [], PointNeXt.encode
    monkeypatch.setattr(
        PointNeXt, "encode", lambda self, cloud: sizes.append(cloud.shape[1]) or encode(self, cloud)
    )
    return sizes


def test_training_logs_draws_and_scores_a_generated_suite(trained):
    results = results_in(trained)
    assert (results["samples"], results["suite"], results["protocol"], results["mCE"]) == (
        4,
        "generated",
        "full",
        None,
    )
    assert [len(levels) for levels in results["corruptions"].values()] == [5] * 7
    log = json.loads(next(trained.glob("*/vis_data/scalars.json")).read_text().splitlines()[0])
    assert log.keys() >= {
        "iter",
        "time",
        "loss_ratio",
        "deform_degrees",
        "deform_scale",
        "deform_shift",
    }
    assert 0.3 < log["masked_share"] < 0.7 and log["beta"] == 3
    assert list(trained.glob("*/vis_data/vis_image/imitated_1.png"))


@pytest.mark.parametrize(("flags", "largest"), [([], 1524), (["--protocol", "crop"], 1024)])
def test_added_points_reach_the_network_unless_cropped(
    trained, tmp_path, sizes_fed, flags, largest
):
    results = score(trained, tmp_path, "--corrupted-root", trained / "suite", *flags)
    assert (max(sizes_fed), min(sizes_fed), results["suite"], results["mCE"]) == (
        largest,
        256,
        "generated",
        None,
    )


def test_the_official_suite_is_scored_under_both_protocols(trained, tmp_path, capsys):
    for path in (trained / "suite").iterdir():
        with h5py.File(path) as file:
            write_h5(tmp_path / "official" / path.name, file["data"], file["label"])
    results = score(trained, tmp_path, "--corrupted-root", tmp_path / "official")
    published = PUBLISHED["ScanObjectNN-C"].scores.corruptions
    assert (results["suite"], results["protocol"], results["baseline"]["protocol"]) == (
        "official",
        "full",
        "crop",
    )
    assert results["CE"]["jitter"] == pytest.approx(
        (1 - sum(results["corruptions"]["jitter"]) / 5) / (1 - published["jitter"])
    )
    assert results["other_protocols"]["crop"]["mCE"] > 0
    run("report", tmp_path / "results.json", trained / "results.json")
    assert capsys.readouterr().out.count("Accuracy (%)") == 3


def test_a_results_file_of_the_same_suite_and_protocol_can_be_the_baseline(
    trained, tmp_path, capsys
):
    baseline = ["--corrupted-root", trained / "suite", "--baseline", trained / "results.json"]
    assert score(trained, tmp_path, *baseline)["mCE"] == 1
    arguments = ["test", NAME, trained / "epoch_1.pth", "--work-dir", tmp_path, *SMALL]
    assert "under protocol full, not crop" in refusal(
        capsys, *arguments, *baseline, "--protocol", "crop"
    )
    assert "another suite" in refusal(
        capsys, *arguments, "test_cfg.suite_seed=1", "--data-root", trained / "data", *baseline[2:]
    )


def test_voting_defenses_and_perturbations_are_applied_and_recorded(trained, tmp_path, sizes_fed):
    flags = ["--data-root", trained / "data", "--clean-only"]
    assert score(trained, tmp_path, *flags, "--tta", "--defense", "srs")["test_time"] == [
        "SRS(count=500, seed=0)",
        "12 votes",
    ]
    assert sizes_fed == [524] * 12
    assert (
        len(score(trained, tmp_path, *flags, "--perturbations")["perturbations"]) == 12
        and sizes_fed[-1] == 820
    )


def test_a_bad_test_file_is_named_before_the_first_epoch(tmp_path, capsys):
    path = write_scanobjectnn(tmp_path, points=64) / "test_objectdataset_augmentedrot_scale75.h5"
    arguments = ["train", NAME, "--data-root", tmp_path, "--work-dir", tmp_path / "run", *SMALL]
    assert "clean.h5: no such file" in refusal(capsys, *arguments, "--corrupted-root", tmp_path)
    path.write_bytes(path.read_bytes()[:3000])
    assert f"{path}: is truncated" in refusal(capsys, *arguments)
    path.unlink()
    assert f"{path}: no such file" in refusal(capsys, *arguments)
    assert not list(tmp_path.glob("run/*.pth"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epochs", 0], "must be positive"),
        (["--data-root", "."], "takes no data root"),
        (as_flags({"modle.head.smoothing": 0}), "no setting 'modle'"),
        (as_flags({"model.backbone.type": "Nope"}), "Nope is not in"),
        (as_flags({"model.backbone.depth": 3}), "unexpected keyword argument 'depth'"),
        (as_flags({"model.backbone.in_channels": 4}), "in_channels=4"),
        (as_flags({"model.head.num_classes": 13}), "num_classes=13, but the dataset has 10"),
        (as_flags({"param_scheduler.0.type": "NopeLR"}), "NopeLR is not in"),
    ],
)
def test_misuse_gets_one_line(tmp_path, capsys, arguments, message):
    usual = ["plain_pointnext_synthetic", "--work-dir", tmp_path, *as_flags(TINY_PLAIN)]
    assert message in refusal(capsys, "train", *usual, *arguments)


def test_an_unknown_config_name_gets_a_suggestion(capsys):
    assert "mean plain_pointnext_synthetic?" in refusal(capsys, "train", "plain_pointnxt_synthetic")


def test_point_mae_segments_official_files_from_a_converted_encoder(tmp_path, capsys):
    manifest = json.loads(
        (Path(__file__).parents[1] / "models/parity/pointmae_partseg.json").read_text()
    )
    manifest["tensors"] = [
        row
        for row in manifest["tensors"]
        if re.match(r"encoder|pos_embed|norm|blocks\.blocks\.0\.", row[0])
    ]
    weights = {
        f"module.MAE_encoder.{key}": torch.from_numpy(value)
        for key, value in seeded.weights(manifest).items()
    }
    torch.save(
        {
            "base_model": weights
            | {"module.mask_token": torch.ones(1), "module.MAE_decoder.norm.bias": torch.ones(1)}
        },
        tmp_path / "pretrain.pth",
    )
    run(
        "convert",
        "plain_pointmae_shapenetpart",
        tmp_path / "pretrain.pth",
        tmp_path / "encoder.pth",
        *as_flags({"model.backbone.depth": 1}),
    )
    assert "backbone only" in refusal(capsys, "predict", tmp_path / "encoder.pth", "a.xyz")

    for seed, name in enumerate(("train0", "test0")):
        write_h5(
            tmp_path / f"ply_data_{name}.h5",
            shapes(2, 128, seed),
            [1, 1],
            pid=torch.randint(4, 6, (2, 128)),
        )
    small = {
        "model.backbone.depth": 1,
        "model.backbone.patches": 8,
        "model.head.upsampling": [8],
        "method.imitator.width": 8,
    }
    flags = [
        "--data-root",
        tmp_path,
        "--epochs",
        1,
        "--work-dir",
        tmp_path,
        "--finetune",
        tmp_path / "encoder.pth",
    ]
    run("train", "adaptpoint_pointmae_shapenetpart", *flags, *as_flags(small))
    results = results_in(tmp_path)
    assert (results["metric"], results["clean_details"]["convention"]) == (
        "instance_mIoU",
        "standard",
    )
    learned = stored(tmp_path / "epoch_1.pth")["state_dict"]["backbone.norm.weight"]
    torch.testing.assert_close(
        learned, weights["module.MAE_encoder.norm.weight"], atol=1e-3, rtol=0
    )
