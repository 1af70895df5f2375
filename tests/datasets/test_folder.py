import shutil

import numpy as np
import pytest
import torch

from adaptpoint.datasets import ScanFolder, folder, scan_cache
from adaptpoint.errors import InputError
from helpers import write_scans


def names(dataset):
    return [entry.name for entry in dataset.members[dataset.split]]


def test_a_drawn_split_is_seeded_stratified_and_recorded(tmp_path):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", per_class=10)
    train, test = (ScanFolder(root, split, 32) for split in ("train", "test"))
    assert train.classes == ["a", "b"] and test.clouds["label"].tolist() == [0, 0, 1, 1]
    assert len({*names(train), *names(test)}) == 20 == len(train) + len(test)
    assert names(ScanFolder(root, "test", 32, split_seed=1)) != names(test)
    train.record(tmp_path)
    assert names(
        ScanFolder(root, "test", 32, split_seed=1, split_file=tmp_path / "split.json")
    ) == names(test)


def test_copies_of_a_scan_stay_on_one_side(tmp_path):
    root = write_scans(tmp_path, "{label}/{n}.npy")
    for path in list(root.glob("*/*")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    train, test = (
        {name[-5:] + name[0] for name in names(ScanFolder(root, split, 32))}
        for split in ("train", "test")
    )
    assert test and not train & test


@pytest.mark.parametrize(
    "layout",
    ["{label}/Train/{n}.npy {label}/test/{n}.npy", "train/{label}/{n}.npy VAL/{label}/{n}.npy"],
)
def test_given_splits_are_kept(tmp_path, layout):
    for pattern, count in zip(layout.split(), (3, 2), strict=True):
        write_scans(tmp_path, pattern, count)
    (tmp_path / ".DS_Store").write_text("")
    assert [
        ScanFolder(tmp_path, split, 32).clouds["label"].tolist() for split in ("train", "test")
    ] == [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1]]


def test_the_up_axis_becomes_y(tmp_path):
    root = write_scans(tmp_path, "{label}/{n}.npy")
    for path in root.glob("*/*"):
        np.save(path, np.load(path) * [1, 1, 100])
    assert ScanFolder(root, "test", 32, up_axis="z").clouds["points"].std(1).argmax(1).tolist() == [
        1,
        1,
    ]


def test_scans_are_parsed_once_until_one_changes(tmp_path, monkeypatch):
    root, parsed, read = write_scans(tmp_path, "{label}/{n}.npy"), [], scan_cache.read_scan
    before = ScanFolder(root, "train", 32)
    monkeypatch.setattr(scan_cache, "read_scan", lambda path, *_: parsed.append(path) or read(path))
    assert (
        torch.equal(ScanFolder(root, "train", 32).clouds["points"], before.clouds["points"])
        and not parsed
    )
    changed = root / names(before)[0]
    np.save(changed, np.load(changed) * [1, 2, 3])
    assert not torch.equal(ScanFolder(root, "train", 32).clouds["points"], before.clouds["points"])
    assert parsed == [changed]


def test_dropped_rows_are_counted_from_the_cache_too(tmp_path, monkeypatch):
    root, lines = write_scans(tmp_path, "train/{label}/{n}.npy"), []
    write_scans(root, "test/{label}/{n}.npy", 1)
    expected = ScanFolder(root, "train", 32).clouds["points"]
    for name, rows in (("a/1.npy", 2), ("b/0.npy", 5)):
        path = root / "train" / name
        np.save(path, np.vstack([np.full((rows, 3), np.nan), np.load(path)]))
    monkeypatch.setattr(folder, "tell", lines.append)
    for _ in range(2):
        assert torch.equal(ScanFolder(root, "train", 32).clouds["points"], expected)
    assert lines == 2 * [
        "Dropped 7 NaN or infinite rows from 2 of the 10 train scans; train/b/0.npy had the most, 5"
    ]


@pytest.mark.parametrize("level", ["", "train/"])
def test_a_class_with_no_usable_file_is_named(tmp_path, level):
    write_scans(tmp_path, level + "{label}/{n}.npy")
    (tmp_path / level / "lamps").mkdir()
    (tmp_path / level / "lamps/a.e57").write_text("")
    with pytest.raises(InputError, match="lamps: this class has no scan of a known kind"):
        ScanFolder(tmp_path, "train", 32)


def test_every_unreadable_scan_is_named_at_once(tmp_path):
    root = write_scans(tmp_path, "{label}/{n}.npy")
    (root / "a/notes.txt").write_text("hello")
    (root / "b/cut.ply").write_text("ply")
    with pytest.raises(InputError, match=r"notes\.txt: has no row.*\n.*cut\.ply: cannot be read"):
        ScanFolder(root, "train", 32)


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["only/{label}{n}.npy"], "two or more class folders"),
        (["{label}/train/{n}.npy", "{label}/{n}.npy"], "is not in <class>/<train"),
        (["train/{label}/{n}.npy", "test/c/{n}.npy"], "class 'c' has no training scans"),
        (["{label}/same.npy"], "two or more different scans"),
    ],
)
def test_an_unusable_layout_is_explained(tmp_path, patterns, message):
    for pattern in patterns:
        write_scans(tmp_path, pattern)
    with pytest.raises(InputError, match=message):
        ScanFolder(tmp_path, "train", 32)
