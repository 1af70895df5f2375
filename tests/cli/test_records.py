"""The checkpoint is the run's record: its settings apply, and its clouds are never scored."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
import trimesh

from adaptpoint import apis
from adaptpoint.cli import main
from adaptpoint.datasets import ScanFolder
from adaptpoint.engine.reconciling import for_scoring
from adaptpoint.errors import InputError
from adaptpoint.models import PointNeXt
from helpers import (
    TINY_PLAIN,
    as_flags,
    refusal,
    results_in,
    run,
    shapes,
    stored,
    tiny_config,
    write_h5,
    write_scans,
)

NAME, CLASSES = "plain_pointnext_folder", ("plane", "tree", "car")
OPTIONS = {
    "model.backbone.width": 4,
    "model.backbone.radius": 0.3,
    "train_dataloader.batch_size": 4,
}
OPTIONS |= {"train_dataloader.sampler.min_clouds": 0}
OPTIONS |= {f"{split}_dataloader.dataset.num_points": 48 for split in ("train", "test")}


def train(root, work_dir, *flags, name=NAME, options=OPTIONS):
    usual = ["--data-root", root, "--work-dir", work_dir, "--epochs", 2, "--clean-only"]
    return ["train", name, *usual, *flags, *as_flags(options)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    root = write_scans(folder / "scans", "{label}/{n}.npy", 10, CLASSES)
    run(*train(root, folder / "run", "--up-axis", "y"), "train_dataloader.dataset.split_seed=1")
    return folder


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kept(folder):
    return dict(np.load(folder / "predictions.npz"))


def score(trained, folder, *flags, config=()):
    run("test", *config, trained / "run/epoch_2.pth", "--clean-only", "--work-dir", folder, *flags)
    return results_in(folder)


@pytest.mark.parametrize("config", [(), (NAME,), ("rsmix_pointnext_folder",)])
def test_scoring_takes_the_checkpoints_settings(trained, tmp_path, config):
    assert score(trained, tmp_path, config=config) == results_in(trained / "run")
    np.testing.assert_equal(kept(tmp_path), kept(trained / "run"))


def test_the_python_api_does_too_and_sees_a_change_made_to_the_config(trained, tmp_path):
    checkpoint, options = trained / "run/epoch_2.pth", {"test_cfg.clean_only": True}
    assert apis.test(checkpoint, work_dir=tmp_path, options=options) == results_in(trained / "run")
    cfg = apis.load_config(NAME, work_dir=tmp_path, options=options)
    cfg.model.backbone.radius = 0.1
    assert apis.test(cfg, checkpoint)["changes"] == {"model.backbone.radius": 0.1}


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        (["--up-axis", "z"], "test_dataloader.dataset.up_axis", "z"),
        (None, "test_dataloader.dataset.num_points", 32),
        (None, "model.backbone.radius", 0.1),
        (None, "data_preprocessor.test_transforms", [{"type": "ScalePoints", "factor": 2}]),
    ],
)
def test_a_change_applies_and_is_recorded_and_names_its_row(trained, tmp_path, flags, key, value):
    options = {"test_cfg.clean_only": True} | ({} if flags else {key: value})
    results = apis.test(
        trained / "run/epoch_2.pth", work_dir=tmp_path, up_axis=flags and value, options=options
    )
    assert results["changes"] == {key: value}
    assert kept(tmp_path)["confidence"].tolist() != kept(trained / "run")["confidence"].tolist()
    text = apis.report([trained / "run/results.json", tmp_path / "results.json"])
    assert f"{key}=" in text and "±" not in text


def test_a_file_of_the_users_changes_only_what_it_says(trained, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"extends = {NAME!r}\n"
        "data_preprocessor = dict(test_transforms=[dict(type='NormalizePoints')])"
    )
    changes = score(trained, tmp_path, config=["mine.py"])["changes"]
    assert changes == {"data_preprocessor.test_transforms": [{"type": "NormalizePoints"}]}


def test_attack_and_show_take_them_too(trained, tmp_path, monkeypatch):
    seen, encode = set(), PointNeXt.encode
    monkeypatch.setattr(
        PointNeXt,
        "encode",
        lambda net, cloud: seen.add((net.stages[0].radius, cloud.shape[1])) or encode(net, cloud),
    )
    checkpoint = trained / "run/epoch_2.pth"
    run(
        "attack",
        NAME,
        checkpoint,
        "--attacks",
        "knn",
        "--steps",
        1,
        "--defenses",
        "none",
        "--work-dir",
        tmp_path,
    )
    run("show", "saliency", checkpoint, "--count", 1, "--out", "a.png")
    (row,) = json.loads((tmp_path / "attacks.json").read_text())["rows"]
    assert seen == {(0.3, 48)} and row["clean"] == results_in(trained / "run")["clean"]


def test_a_split_set_on_one_loader_holds_for_both(trained, capsys):
    split = json.loads((trained / "run/split.json").read_text())
    expected = ScanFolder(trained / "scans", "test", 48, split_seed=1).identities().names
    assert kept(trained / "run")["names"].tolist() == split["test"] == expected
    both = ["train_dataloader.dataset.test_share=0.3", "test_dataloader.dataset.test_share=0.5"]
    assert "disagree on test_share (0.3 and 0.5)" in refusal(
        capsys, *train(trained / "scans", "run"), *both
    )


def test_its_own_folder_may_move_and_change_and_only_held_out_scans_count(
    trained, tmp_path, capsys
):
    root = shutil.copytree(trained / "scans", tmp_path / "moved")
    gone, *left = kept(trained / "run")["names"].tolist()
    (root / gone).unlink()
    write_scans(root, "{label}/new {n}.npy", 1, CLASSES, seed=1)
    score(trained, tmp_path, "--data-root", root)
    assert kept(tmp_path)["names"].tolist() == left
    assert "3 scans, such as car/new 0.npy, came after training" in capsys.readouterr().out


@pytest.mark.parametrize("pattern", ["{label}/{n}.npy", "test/{label}/{n}.npy"])
@pytest.mark.parametrize("classes", [CLASSES, CLASSES[:1]])
def test_on_another_folder_every_file_is_scored(trained, tmp_path, classes, pattern):
    root = write_scans(tmp_path / "scans", pattern, 5, classes, seed=1)
    assert score(trained, tmp_path, "--data-root", root)["samples"] == 5 * len(classes)
    assert kept(tmp_path)["label"].tolist() == sorted(
        sorted(CLASSES).index(name) for name in classes * 5
    )


def test_a_class_that_the_model_lacks_is_named(trained, tmp_path, capsys):
    arguments = "test", trained / "run/epoch_2.pth", "--data-root"
    root = write_scans(tmp_path / "a", "{label}/{n}.npy", 2, ("plane", "Tree"), seed=1)
    assert "no class 'Tree'; rename it 'tree'" in refusal(capsys, *arguments, root)
    root = write_scans(tmp_path / "b", "{label}/{n}.npy", 2, ("plane", "zebra"), seed=1)
    assert "no class 'zebra'; it has car, plane, tree" in refusal(capsys, *arguments, root)


def save_again(source, path):
    """In another format, order, place and unit, rounded, and with another column."""
    xyz = np.random.default_rng(0).permutation(np.load(source)) * 10 + 500
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".ply":
        trimesh.PointCloud(xyz).export(path)
    else:
        np.savetxt(path, np.hstack([xyz, xyz[:, :1] * 0]), "%.2f")


@pytest.mark.parametrize("suffix", [".ply", ".xyz"])
def test_one_trained_scan_in_another_folder_is_found_by_its_points(
    trained, tmp_path, capsys, suffix
):
    name = json.loads((trained / "run/split.json").read_text())["train"][0]
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 3, CLASSES, seed=1)
    save_again(trained / "scans" / name, root / f"tree/copy{suffix}")
    line = refusal(capsys, "test", trained / "run/epoch_2.pth", "--data-root", root)
    assert f"tree/copy{suffix} has the same points" in line and "(1 of the 10" in line


def test_a_drawn_split_keeps_such_copies_together(tmp_path):
    root = write_scans(tmp_path, "{label}/{n}.npy")
    for path in list(root.glob("*/*")):
        save_again(path, path.with_name(f"again {path.stem}.xyz"))
    train_set, test_set = (
        {
            re.sub(r"again |\..*", "", name)
            for name in ScanFolder(root, split, 32).identities().names
        }
        for split in ("train", "test")
    )
    assert len(test_set) == 2 and not train_set & test_set


def test_trained_scans_are_refused_by_every_route(trained, tmp_path, capsys):
    checkpoint, other_split = (
        trained / "run/epoch_2.pth",
        as_flags({"test_dataloader.dataset.split_seed": 2}),
    )
    run(
        "corrupt",
        NAME,
        "--data-root",
        trained / "scans",
        "--out",
        "suite",
        *other_split,
        "test_dataloader.dataset.num_points=20",
    )
    shutil.copytree(trained / "scans", "rearranged/test")
    for split in ("train", "test"):
        shutil.copytree(trained / "scans", f"twice/{split}")
    for arguments in (
        ["test", checkpoint, *other_split],
        ["test", checkpoint, *as_flags({"test_dataloader.dataset.split": "train"})],
        ["test", checkpoint, "--data-root", "rearranged"],
        ["test", checkpoint, "--corrupted-root", "suite"],
        ["attack", checkpoint, *other_split],
        train("twice", "a"),
        [*train(trained / "scans", "b", "--finetune", checkpoint), *other_split],
    ):
        assert re.search(r"\w+/\d\.npy has the same points", refusal(capsys, *arguments))
    assert not list(tmp_path.rglob("results.json")) and not list(tmp_path.rglob("*.pth"))


def test_a_published_split_may_repeat_a_few_shapes_and_the_results_say_so(tmp_path, capsys):
    clouds, labels = shapes(120, 32), torch.arange(120) % 40
    write_h5(tmp_path / "ply_data_train0.h5", clouds[:20], labels[:20])
    arguments = train(
        tmp_path, "run", name="plain_pointnext_modelnet40", options={"model.backbone.width": 4}
    )
    write_h5(tmp_path / "ply_data_test0.h5", clouds[10:], labels[10:])
    assert "test cloud 0 has the same points" in refusal(capsys, *arguments)
    write_h5(tmp_path / "ply_data_test0.h5", clouds[19:], labels[19:])
    run(*arguments)
    assert results_in(tmp_path / "run")["samples_trained_on"] == 1
    write_scans(tmp_path / "scans", "{label}/{n}.npy", 2, ("bed", "cup"), seed=1)
    assert (
        apis.test("run/epoch_2.pth", data_root="scans", options={"test_cfg.clean_only": True})[
            "samples"
        ]
        == 4
    )


def test_two_splits_of_one_folder_are_not_comparable(trained):
    sets = [ScanFolder(trained / "scans", "test", 48, split_seed=seed) for seed in (0, 1, 1)]
    first, second, again = (dataset.identify(dataset.clouds, "") for dataset in sets)
    assert (
        torch.equal(sets[0].clouds["label"], sets[1].clouds["label"]) and first != second == again
    )


@pytest.fixture
def interrupted(trained, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(trained / "run/epoch_1.pth", tmp_path / "run")
    return ["--resume", "--work-dir", "run"]


def test_resuming_needs_none_of_the_runs_flags(trained, interrupted, tmp_path):
    run("train", NAME, *interrupted)
    assert results_in(tmp_path / "run") == results_in(trained / "run")
    first, second = (stored(folder / "run/epoch_2.pth") for folder in (trained, tmp_path))
    torch.testing.assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("arguments", "difference"),
    [
        (["adaptpoint_pointnext_folder"], "method.type is default, not AdaptPoint"),
        (["rsmix_pointnext_folder"], "augmentations is default, not [RSMix()]"),
        (["plain_dgcnn_folder"], "model.backbone.type is PointNeXt, not DGCNN"),
        ([NAME, "--up-axis", "z"], "up_axis is y, not z"),
        ([NAME, "--seed", 7], "seed is 0, not 7"),
        ([NAME, *as_flags({"optim_wrapper.optimizer.type": "SGD"})], "type is AdamW, not SGD"),
        ([NAME, *as_flags({"test_dataloader.dataset.split_seed": 0})], "split_seed is 1, not 0"),
    ],
)
def test_resuming_as_another_run_is_refused(interrupted, capsys, arguments, difference):
    assert difference in refusal(capsys, "train", arguments[0], *interrupted, *arguments[1:])


def test_resuming_on_other_clouds_is_refused_but_epochs_and_batch_are_free(
    interrupted, tmp_path, capsys
):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 10, CLASSES, seed=1)
    assert "trained on other clouds" in refusal(
        capsys, "train", NAME, *interrupted, "--data-root", root
    )
    run("train", NAME, *interrupted, "--epochs", 3, *as_flags({"train_dataloader.batch_size": 8}))
    assert stored(tmp_path / "run/epoch_3.pth")["meta"]["iter"] == 9


def test_a_damaged_latest_checkpoint_points_to_the_one_before(interrupted, tmp_path, capsys):
    (tmp_path / "run/epoch_2.pth").write_bytes(b"PK")
    assert re.search(
        r"epoch_2.pth: is truncated.*from epoch_1.pth, move",
        refusal(capsys, "train", NAME, *interrupted),
    )


@pytest.mark.parametrize("key", ["name", "classes", "up_axis", "unit_ball"])
def test_a_record_without_a_key_gets_one_line(trained, capsys, key):
    content = stored(trained / "run/epoch_2.pth")
    del content["meta"]["dataset_meta"][key]
    torch.save(content, "a.pth")
    for command in (["predict", "a.pth", "a.xyz"], ["test", "a.pth"]):
        assert f"a.pth: its record is damaged at '{key}'" in refusal(capsys, *command)


def test_a_folder_name_that_is_not_utf8_gets_one_line(tmp_path, capsys):
    latin = b"caf\xe9".decode(errors="surrogateescape")
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 3, ("a", latin))
    assert "is not UTF-8; rename it" in refusal(capsys, *train(root, "run"))
    assert "is not UTF-8; rename it" in refusal(
        capsys, "train", "plain_pointnext_synthetic", "--work-dir", latin, *as_flags(TINY_PLAIN)
    )
    (root / latin).rename(root / "b")
    (root / "b/0.npy").rename(root / f"b/{latin}.npy")
    run(*train(root, "run"))  # a scan's name is never in the way
    with pytest.raises(InputError, match="has the same points"):
        apis.test("run/epoch_2.pth", options={"test_dataloader.dataset.split": "train"})


def test_columns_are_said_once_and_recorded(tmp_path, capsys):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 3)
    for path in list(root.glob("*/*")):
        np.savetxt(
            path.with_suffix(".csv"), np.load(path), delimiter=",", header="a,b,c", comments=""
        )
        np.savetxt(f"{path.parent.name}{path.stem}.xyz", np.load(path), header="x y z")
        path.unlink()
    assert main(list(map(str, train(root, "run")))) == 1 and "--columns" in capsys.readouterr().err
    run(*train(root, "run", "--columns", "a,b,c"))
    run("test", "run/epoch_2.pth", "--clean-only")
    first, second = apis.PointCloudInferencer("run/epoch_2.pth")([root / "a/0.csv", "a0.xyz"])[
        "predictions"
    ]
    assert first["score"] == pytest.approx(second["score"])


def test_an_empty_list_and_a_none_are_taken_from_the_checkpoint_like_any_setting(tmp_path):
    options = {"model.head.widths": [], "model.init": None, "test_cfg.clean_only": True}
    trained = apis.train(tiny_config("plain", tmp_path / "run", options=options))
    assert trained["settings"]["model.head.widths"] == []
    cfg = apis.load_config(None, work_dir=tmp_path / "scored")
    assert apis.test(cfg, tmp_path / "run/epoch_1.pth")["clean"] == trained["clean"]
    meta = stored(tmp_path / "run/epoch_1.pth")["meta"]
    assert for_scoring(cfg, meta, "run").model.init is None
