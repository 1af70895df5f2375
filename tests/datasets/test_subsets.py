import numpy as np
import pytest
import torch

from adaptpoint import apis
from adaptpoint.batch import STRAY
from adaptpoint.datasets import (
    CloudDataset,
    GeneratedSuite,
    ModelNet40,
    PartFolder,
    ScanFolder,
    ScanObjectNN,
    ShapeNetPart,
    StoredSuite,
    SyntheticShapes,
)
from adaptpoint.datasets.suite_kinds import Split, suite_kind
from adaptpoint.errors import InputError
from adaptpoint.evaluation.baselines import published_baseline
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
    write_scans,
)

NAMES = SyntheticShapes.classes
JITTER = suite_kind("jitter")


class Own(CloudDataset):
    name, classes, point_keys = "own", ("a", "b", "c"), ("weight",)

    def load(self):
        labels = torch.arange(12) % len(self.classes)
        return {"points": shapes(12, 8), "label": labels, "weight": torch.ones(12, 8)}


def maker(kind, root):
    if kind == "modelnet":
        write_h5(root / "ply_data_train0.h5", shapes(12, 16), np.arange(12) % 3)
        return lambda **options: ModelNet40(root, "train", 16, **options)
    if kind == "scanobjectnn":
        write_scanobjectnn(root, 60, 16)
        return lambda **options: ScanObjectNN(root, "train", 16, **options)
    if kind == "folder":
        write_scans(root, "{label}/{n}.npy", labels=("a", "b", "c"))
        return lambda **options: ScanFolder(root, "train", 16, **options)
    if kind == "own":
        return lambda **options: Own("train", 8, **options)
    return lambda **options: SyntheticShapes("train", 4, 16, **options)


def clouds_of(dataset):
    """Each cloud with the name of its class."""
    pairs = zip(dataset.clouds["label"].tolist(), dataset.clouds["points"], strict=True)
    return {(dataset.classes[label], points.numpy().tobytes()) for label, points in pairs}


@pytest.mark.parametrize("kind", ["modelnet", "scanobjectnn", "folder", "own", "synthetic"])
def test_every_dataset_takes_classes_and_shots(kind, tmp_path):
    make = maker(kind, tmp_path)
    whole = make()
    first, _, third = whole.classes[:3]
    some = make(classes=[third.upper(), first], lazy_init=True)
    assert list(some.classes) == [first, third]
    assert some.name == f"{whole.name} ({first}, {third})"
    assert clouds_of(some) == {cloud for cloud in clouds_of(whole) if cloud[0] in (first, third)}

    two = make(classes=f"{first}, {third}", shots=2)
    assert two.clouds["label"].bincount().tolist() == [2, 2]
    assert clouds_of(two) < clouds_of(make(classes=whole.classes[:3], shots=3))
    others = [clouds_of(make(classes=[first, third], shots=2, shot_seed=n)) for n in range(3)]
    assert others[0] == clouds_of(two)
    assert others[1:] != [others[0]] * 2
    assert len(two.as_training_set().prints) == len(two.identities().prints.flatten(0, 1))


def test_a_number_of_classes_is_drawn_by_its_seed_and_the_test_split_keeps_every_cloud():
    drawn = [SyntheticShapes("test", 2, 8, classes=4, class_seed=n, shots=1) for n in (0, 0, 1)]
    assert drawn[0].classes == drawn[1].classes != drawn[2].classes
    assert (len(drawn[0]), drawn[0].name) == (8, "built-in shapes (4 of 10 classes)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(classes=["zebra"]), f"has no class 'zebra'; it has {NAMES[0]}"),
        (dict(classes=[]), "names no class"),
        (dict(classes=11), "has 10 classes, so 11 cannot be drawn"),
        (dict(shots=3), "has 2 training clouds, too few for 3 shots"),
        (dict(shots=0), "must be a positive integer"),
        (dict(shots=1, shot_seed=-1), "seed must lie between"),
    ],
)
def test_a_subset_that_cannot_be_had_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        SyntheticShapes("train", 2, 8, **options)


def test_shapenetpart_and_its_official_suite_keep_the_parts_of_their_categories(tmp_path):
    labels, parts = [0, 4, 15], np.array([[0, 1, 2, 3], [12, 13, 14, 15], [47, 48, 49, 49]])
    write_h5(tmp_path / "ply_data_test0.h5", shapes(3, 4), labels, pid=parts)
    dataset = ShapeNetPart(tmp_path, "test", 4, classes=["table", "chair"])
    assert dataset.clouds["part"].tolist() == [[0, 1, 2, 3], [4, 5, 6, 6]]
    assert dataset.metainfo["part_owners"] == [0, 0, 0, 0, 1, 1, 1]

    kind, added = suite_kind(), np.hstack([parts, np.zeros((3, 1), int)])
    for split in kind.splits:
        pid = added if split.corruption.startswith("add_") else parts
        write_h5(tmp_path / "c" / kind.file_name(split), shapes(3, pid.shape[1]), labels, pid=pid)
    suite = StoredSuite(dataset, tmp_path / "c")
    assert suite.load(Split("add_local", 1))["part"][1].tolist() == [4, 5, 6, 6, STRAY]
    assert suite.clean["label"].tolist() == [0, 1]
    assert published_baseline(suite) is None


def test_a_folder_of_parts_keeps_the_parts_of_its_categories(tmp_path):
    for number, cloud in enumerate(shapes(9, 30)):
        category, count = [("a", 2), ("b", 3), ("c", 2)][number % 3]
        (tmp_path / category).mkdir(exist_ok=True)
        table = np.column_stack([cloud, np.arange(30) % count])
        path = tmp_path / category / f"{number}.csv"
        np.savetxt(path, table, "%g", ",", header="x,y,z,label", comments="")
    dataset = PartFolder(tmp_path, "train", 30, classes=["b", "c"], shots=1)
    assert dataset.part_owners == [0, 0, 0, 1, 1]
    assert [parts.unique().tolist() for parts in dataset.clouds["part"]] == [[0, 1, 2], [3, 4]]


def test_a_written_suite_of_all_classes_serves_a_subset_as_another_suite(tmp_path):
    whole = GeneratedSuite(SyntheticShapes("test", 2, 16), 0, JITTER)
    whole.write(tmp_path)
    suite = StoredSuite(SyntheticShapes("test", 2, 16, classes=NAMES[3:5]), tmp_path, JITTER)
    rows, split = [3, 4, 13, 14], Split("jitter", 2)
    assert torch.equal(suite.load(split)["points"], whole.load(split)["points"][rows])
    assert suite.identities().names == [f"test cloud {row}" for row in rows]
    assert suite.identity != whole.identity


def test_score_takes_the_classes_of_a_module():
    class Says(torch.nn.Module):
        def forward(self, clouds):
            return torch.tensor([0.0, 1]).expand(len(clouds), 2)

    results = apis.score(Says(), "synthetic", classes=NAMES[:2], clean_only=True)
    assert (results["samples"], results["clean"]) == (30, 0.5)


TINY = (
    *("--epochs", 1, "--clean-only"),
    *as_flags(TINY_PLAIN | {"train_dataloader.dataset.per_class": 4}),
)


@pytest.mark.slow
def test_few_shot_seeds_share_a_row_apart_from_the_full_run(tmp_path, capsys):
    train = "train", "plain_pointnext_synthetic", *TINY, "--classes", 3, "--work-dir"
    run(*train, tmp_path / "few", "--shots", 2, "--seeds", 0, 1)
    run(*train, tmp_path / "all")
    first, second = (stored(tmp_path / f"few/seed{n}/epoch_1.pth") for n in (0, 1))
    assert first["state_dict"]["head.output.weight"].shape[0] == 3
    prints = [checkpoint["meta"]["training_set"]["prints"] for checkpoint in (first, second)]
    assert len(prints[0]) == 6
    assert not torch.equal(*prints)
    rows = [line.split("|")[1:3] for line in apis.report([tmp_path]).splitlines()[4:]]
    assert [(name.strip(), int(runs)) for name, runs in rows] == [
        ("plain_pointnext_synthetic + clean only", 1),
        ("plain_pointnext_synthetic, 2-shot + clean only", 2),
    ]

    run("test", tmp_path / "few/seed1/epoch_1.pth", "--clean-only", "--work-dir", tmp_path / "t")
    assert results_in(tmp_path / "t") == results_in(tmp_path / "few/seed1")
    resume = "train", "plain_pointnext_synthetic", "--resume", "--work-dir", tmp_path / "few/seed1"
    assert "shots is 2, not 3" in refusal(capsys, *resume, "--shots", 3)
    run(*resume, "--epochs", 2, "--clean-only")
    resumed = stored(tmp_path / "few/seed1/epoch_2.pth")["meta"]["training_set"]["prints"]
    assert len(resumed) == 6


@pytest.mark.slow
def test_a_segmenter_trains_on_one_category(tmp_path):
    flags = "--classes", NAMES[2], "--work-dir", tmp_path
    run("train", "plain_pointnext_syntheticparts", *TINY, *flags)
    weights = stored(tmp_path / "epoch_1.pth")["state_dict"]
    assert len(weights["head.output.weight"]) == len(SyntheticShapes.parts[NAMES[2]])
    results = results_in(tmp_path)
    assert (results["classes"], results["samples"]) == ([NAMES[2]], 1)


def test_a_model_of_all_classes_is_scored_on_some_among_all(tmp_path):
    write_h5(tmp_path / "ply_data_test0.h5", shapes(4, 1024), [0, 8, 8, 33])
    flags = "--data-root", tmp_path, "--clean-only", "--work-dir", tmp_path
    run("test", "modelnet40", *flags, "--classes", "chair,table")
    results = results_in(tmp_path)
    assert results["dataset"] == "ModelNet40 (chair, table), among 40 classes"
    assert np.load(tmp_path / "predictions.npz")["label"].tolist() == [8, 8, 33]
    assert results["changes"] == {"test_dataloader.dataset.classes": "chair,table"}


@pytest.mark.slow
def test_a_folders_shots_leave_its_test_scans_as_they_are(tmp_path, capsys):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", labels=("a", "b", "c"))
    flags = "--data-root", root, "--clean-only", "--work-dir", tmp_path / "run"
    tiny = as_flags({"model.backbone.width": 4, "train_dataloader.sampler.min_clouds": 6})
    run("train", "plain_pointnext_folder", *flags, "--shots", 2, "--epochs", 1, *tiny)
    held_out = [entry.name for entry in ScanFolder(root, "test").chosen]
    assert np.load(tmp_path / "run/predictions.npz")["names"].tolist() == held_out
    run("test", tmp_path / "run/epoch_1.pth", *flags[:-1], tmp_path / "t", "--classes", "b")
    assert np.load(tmp_path / "t/predictions.npz")["names"].tolist() == held_out[1:2]
    assert "came after training" not in "".join(capsys.readouterr())
