"""Folders of scans with a label for each point."""

import numpy as np
import pytest
import torch

from adaptpoint.datasets import PartFolder
from adaptpoint.errors import InputError
from adaptpoint.io.labels import read_labelled
from adaptpoint.transforms import BalanceParts
from labelled_scans import CODES, WORDS, labelled_shapes, write_chairs, write_scan

((XYZ, PARTS),) = labelled_shapes(1)


def folder(root, split="train", **options):
    return PartFolder(root, split, 64, **options)


@pytest.mark.parametrize("suffix", ["las", "laz", "ply", "pcd", "csv", "npz"])
def test_a_sampled_point_has_its_own_label_in_every_format(tmp_path, suffix):
    for n, (xyz, _) in enumerate(labelled_shapes(3)):
        xyz = np.vstack([[90, 90, 90], xyz])  # a stray, which shifts the rows
        write_scan(tmp_path / f"{n}.{suffix}", xyz, np.where(xyz[:, 2] > 0, 9, 2))
    for _ in ("parsed", "cached"):
        dataset = folder(tmp_path, parts=["9=high", "2=low"])
        for points, parts in zip(dataset.clouds["points"], dataset.clouds["part"], strict=True):
            assert points[parts == 0, 1].min() > points[parts == 1, 1].max()
    assert (dataset.classes, dataset.part_names) == (["object"], ["high", "low"])
    assert dataset.metainfo["part_labels"] == [9, 2]


def test_labels_read_alike_however_they_are_spelled(tmp_path):
    spellings = ["2", "2.0", " 02", "Leaf", "leaf ", "", "NaN", "N/A"]
    _, labels = read_labelled(write_scan(tmp_path / "a.csv", XYZ[:8], spellings, "Class"))
    read = [[*labels.names, None][place] for place in labels.places]
    assert (labels.field, read) == ("Class", ["2", "2", "2", "Leaf", "leaf", None, None, None])
    write_chairs(tmp_path / "words", "{n}.csv", 2, WORDS)
    write_chairs(tmp_path / "words", "upper{n}.npz", 2, np.char.upper(WORDS).astype("S"), seed=1)
    names = folder(tmp_path / "words").part_names
    assert [name.lower() for name in names] == ["back rest", "leg", "seat"]


def test_labels_merge_and_are_ignored(tmp_path):
    every = folder(write_chairs(tmp_path))
    assert every.part_names == ["2", "5", "9"]
    merged = folder(tmp_path, parts="2=body,5=Body,9=leg,77=unused")
    assert merged.part_names == ["body", "leg"]
    assert torch.equal(merged.clouds["part"], every.clouds["part"] // 2)
    fewer = folder(tmp_path, ignore_labels=[2])
    assert torch.equal(fewer.clouds["part"], every.clouds["part"] - 1)
    assert len({some.identify(some.clouds, "") for some in (every, merged, fewer)}) == 3


def test_each_category_has_its_own_parts(tmp_path):
    write_chairs(tmp_path, "chair/{n}.ply", labels=np.array([1, 2, 3]))
    write_chairs(tmp_path, "bottle/{n}.ply", labels=np.array([1, 2]), kind="bottle")
    dataset = folder(tmp_path, parts=["1=main", "2=back", "3=leg", "Bottle:2=neck"])
    assert dataset.parts == {"bottle": ["neck", "main"], "chair": ["main", "back", "leg"]}
    owners = torch.tensor(dataset.part_owners)[dataset.clouds["part"]]
    assert (owners == dataset.clouds["label"][:, None]).all()
    chairs = folder(tmp_path, parts=["1", "2", "3", "bottle:2=neck"], classes=["chair"], shots=2)
    assert (len(chairs), chairs.clouds["part"].unique().tolist()) == (2, [0, 1, 2])
    with pytest.raises(InputError, match="has no category 'tree'"):
        folder(tmp_path, parts=["1", "2", "3", "tree:4"])


def test_split_folders_may_hold_one_category_and_copies_stay_on_one_side(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        write_chairs(tmp_path / "split" / split, count=3 - seed, seed=seed)
    assert [len(folder(tmp_path / "split", split)) for split in PartFolder.splits] == [3, 2, 1]
    write_chairs(write_chairs(tmp_path / "flat"), "copy{n}.csv")
    names = folder(tmp_path / "flat", "test").identities().names
    assert len(names) == 2 and names[1] == f"copy{names[0][0]}.csv"


def test_a_part_that_no_sample_has_is_still_known(tmp_path):
    write_scan(tmp_path / "far.las", np.vstack([XYZ + 0.3, [90, 90, 90]]), [*CODES[PARTS], 7])
    assert folder(write_chairs(tmp_path)).part_names == ["2", "5", "7", "9"]


@pytest.mark.parametrize(
    ("name", "labels", "options", "message"),
    [
        ("a.csv", None, {}, r"a.csv: has no label field .* it has 'x', 'y', 'z'.*--label-field"),
        ("a.xyz", CODES[PARTS], {}, r"a.xyz: has no label field .*--columns"),
        ("a.ply", CODES[PARTS], {"label_field": "classification"}, "a.ply: .*'classification'"),
        ("a.las", PARTS + 9, {"parts": [2, 5, 9]}, r"a.las: has the unknown label 10; .*2, 5, 9"),
        ("a.las", None, {}, "a.las: is unclassified"),
        ("a.pcd", PARTS / 4, {}, "a.pcd: its 'label' has the value 0.25"),
        ("a.npz", np.eye(3)[PARTS], {}, "a.npz: .* one number or word for each point"),
        ("a.npz", [b"\xe4st"] * 150, {}, "a.npz: its label .* is not UTF-8"),
        ("a.npz", PARTS[1:], {}, "a.npz: .* there are 150 points"),
        ("a.csv", PARTS * 0 - 1, {}, "a.csv: its 'label' is blank or ignored"),
        ("in/a.las", CODES[PARTS], {}, "both loose, such as 0.las, and in folders"),
        ("a.las", CODES[PARTS], {"ignore_labels": [2, 5]}, "needs from 2 to 256 parts"),
        ("a.las", CODES[PARTS], {"parts": ["2=a", "2=b"]}, "both 'a' and 'b'"),
        ("a.las", CODES[PARTS], {"parts": ["2="]}, "takes LABEL=NAME"),
    ],
)
def test_a_fault_names_its_file_and_cause(tmp_path, name, labels, options, message):
    write_scan(write_chairs(tmp_path, seed=1) / name, XYZ, labels)
    with pytest.raises(InputError, match=message):
        for split in ("train", "test"):
            folder(tmp_path, split, **options)


def test_the_label_field_is_not_guessed_among_several_or_taken_from_ids(tmp_path):
    np.savez(tmp_path / "a.npz", points=XYZ, label=7, part=PARTS)
    assert read_labelled(tmp_path / "a.npz")[1].field == "part"
    np.savez(tmp_path / "a.npz", points=XYZ, label=PARTS + 1, part=PARTS)
    with pytest.raises(InputError, match="any of 'label', 'part' may hold its labels"):
        read_labelled(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", points=np.tile(XYZ, (2, 1)), label=np.arange(300))
    with pytest.raises(InputError, match="300 different values"):
        read_labelled(tmp_path / "a.npz")


def test_another_folder_is_scored_by_the_models_numbering(tmp_path):
    trained = folder(write_chairs(tmp_path / "old"), parts=["9=a", "5=b", "2=c"]).as_training_set()
    write_chairs(tmp_path / "new/chair", labels=np.array([3, 3, 3]), seed=1)
    lazy = {"split": "test", "lazy_init": True}
    scored = folder(tmp_path / "new", parts=["3=C"], **lazy).for_model(trained)
    assert len(scored) == 4 and (scored.clouds["part"] == 2).all()
    with pytest.raises(InputError, match=r"0\.las: has the unknown label 3; .* are a, b, c"):
        len(folder(tmp_path / "new", **lazy).for_model(trained))
    with pytest.raises(InputError, match="trained on other parts"):
        trained.check_goes_on_with(folder(tmp_path / "old").as_training_set(), "a.pth")


def test_balancing_evens_out_the_labelled_points_and_keeps_the_rarest():
    parts = torch.tensor([3] * 900 + [1] * 100 + [-1] * 20).expand(50, -1)
    batch = {"points": torch.rand(50, 1020, 3), "part": parts}
    for balance, expected in ((0, 900), (0.5, 300), (1, 100)):
        balanced = BalanceParts(balance)(batch)
        assert torch.equal(balanced["points"], batch["points"])
        assert torch.equal(balanced["part"][:, 900:], parts[:, 900:])
        assert (balanced["part"] == 3).sum() / 50 == pytest.approx(expected, rel=0.05)
