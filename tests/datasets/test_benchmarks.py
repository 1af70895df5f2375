import json

import h5py
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint.batch import STRAY, UNLABELED
from adaptpoint.datasets import (
    GeneratedSuite,
    ModelNet10,
    ModelNet40,
    ScanObjectNN,
    ShapeNetPart,
    StoredSuite,
    SyntheticShapes,
)
from adaptpoint.datasets.suite_kinds import Split, suite_kind
from adaptpoint.errors import InputError
from adaptpoint.geometry.frames import normalize
from adaptpoint.ops import farthest_point_sample, gather
from helpers import shapes, write_h5, write_scanobjectnn


@pytest.mark.parametrize(
    ("variant", "folder", "suffix"),
    [
        ("OBJ_BG", "main_split", ""),
        ("OBJ_ONLY", "main_split_nobg", ""),
        ("PB_T25", "split1", "_augmented25_norot"),
        ("PB_T25_R", "a", "_augmented25rot"),
        ("PB_T50_R", "a", "_augmentedrot"),
        ("PB_T50_RS", "a", "_augmentedrot_scale75"),
    ],
)
def test_scanobjectnn_variants_are_thinned_by_fps(tmp_path, variant, folder, suffix):
    root = write_scanobjectnn(tmp_path / folder, points=128, suffix=suffix)
    whole = ScanObjectNN(root, "test", 128, variant).clouds["points"]
    assert torch.equal(
        ScanObjectNN(root, "test", 64, variant).clouds["points"],
        gather(whole, farthest_point_sample(whole, 64)),
    )


def test_modelnet10_is_cut_from_the_hdf5_release_of_modelnet40(tmp_path):
    clouds = shapes(4, 32)
    write_h5(tmp_path / "ply_data_test0.h5", clouds[:2], np.uint8([[0], [35]]))
    write_h5(tmp_path / "ply_data_test1.h5", clouds[2:].double(), [1, 39])
    assert ModelNet40(tmp_path, "test").clouds["label"].tolist() == [0, 35, 1, 39]
    ten = ModelNet10(tmp_path, "test", 16).clouds
    assert ten["label"].tolist() == [9, 0] and torch.equal(ten["points"], clouds[1:3, :16])
    (tmp_path / "test_files.txt").write_text(
        "data/x/ply_data_test0.h5\r\n\r\ndata/x/ply_data_test2.h5\r\n"
    )
    with pytest.raises(InputError, match=r"ply_data_test2\.h5: no such file"):
        ModelNet40(tmp_path, "test")


def test_slices_of_each_class_do_not_overlap(tmp_path):
    write_h5(tmp_path / "ply_data_train0.h5", torch.rand(20, 4, 3), [1, 2] * 10)
    first, rest = (
        ModelNet10(tmp_path, "train", per_class=span).clouds for span in ((0, 7), (7, 99))
    )
    assert first["label"].bincount().tolist() == [7, 7]
    assert len(torch.cat([first["points"], rest["points"]]).unique(dim=0)) == 20


def test_modelnet_text_takes_the_first_rows_then_normalises(tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 6))
    (tmp_path / "night_stand").mkdir()
    np.savetxt(tmp_path / "night_stand/night_stand_0001.txt", rows, delimiter=",")
    (tmp_path / "modelnet10_train.txt").write_text("night_stand_0001\n")
    clouds = ModelNet10(tmp_path, "train", 30).clouds
    assert clouds["label"].tolist() == [6]
    assert_close(clouds["points"], normalize(torch.from_numpy(rows[None, :30, :3]).float()))
    with pytest.raises(InputError, match=r"0001\.txt: has 40 points"):
        ModelNet10(tmp_path, "train", 50)


@pytest.mark.parametrize(
    ("data", "label", "message"),
    [
        (np.zeros((2, 3, 8)), [0, 1], r"shape \(2, 3, 8\)"),
        (np.zeros((0, 8, 3)), [], "shape"),
        (np.zeros((2, 8, 3)), [0], "2 clouds"),
        (np.full((2, 8, 3), np.nan), [0, 1], "cloud 0 has NaN"),
        (np.full((2, 8, 3), 1e300), [0, 1], "infinite"),
        (np.zeros((2, 8, 3)), [0, 40], "cloud 1 has label 40"),
        (np.zeros((2, 8, 3)), [0.5, 1], "label 0.5"),
        (np.zeros((2, 8, 3)), [b"a", b"b"], "not numbers"),
    ],
)
def test_a_bad_hdf5_file_is_named_with_its_cause(tmp_path, data, label, message):
    write_h5(tmp_path / "ply_data_test0.h5", data, label)
    with pytest.raises(InputError, match=rf"ply_data_test0\.h5: .*{message}"):
        ModelNet40(tmp_path, "test")


def test_built_in_shapes_are_fixed_varied_and_split_apart():
    train, test = (SyntheticShapes(split, 3, 256) for split in ("train", "test"))
    assert torch.equal(
        train.clouds["points"][:10], SyntheticShapes("train", 1, 256).clouds["points"]
    )
    assert (
        len(torch.cat([train.clouds["points"], test.clouds["points"]]).amax(1).unique(dim=0)) == 60
    )
    assert torch.equal(
        torch.tensor(train.part_owners)[train.clouds["part"]],
        train.clouds["label"][:, None].expand(-1, 256),
    )
    assert len(train.clouds["part"].unique()) == 25


@pytest.fixture
def shapenet_text(tmp_path):
    """One bag, whose parts are 4 and 5, in both layouts."""
    xyz, parts = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    for layout in ("normal", "v0"):
        (tmp_path / layout / "train_test_split").mkdir(parents=True)
        (tmp_path / layout / "train_test_split/shuffled_test_file_list.json").write_text(
            json.dumps(["shape_data/02773838/a"])
        )
    files = {
        "normal/02773838/a.txt": np.column_stack([xyz, xyz, parts + 4]),
        "v0/02773838/points/a.pts": xyz,
    }
    for name, values in (files | {"v0/02773838/points_label/a.seg": parts + 1}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / name, values)
    return tmp_path


def test_shapenet_text_layouts_agree_and_faults_are_named(shapenet_text):
    normal, v0 = (
        ShapeNetPart(shapenet_text / layout, "test", 40).clouds for layout in ("normal", "v0")
    )
    assert_close(normal, v0)
    assert v0["part"].unique().tolist() == [4, 5] and len(v0["points"][0].unique(dim=0)) == 30
    for text, message in (
        ("1\n" * 29, "29 labels"),
        ("3\n" * 30, "part id 3, which is outside its category, bag"),
    ):
        (shapenet_text / "v0/02773838/points_label/a.seg").write_text(text)
        with pytest.raises(InputError, match=rf"a\.seg: has {message}"):
            ShapeNetPart(shapenet_text / "v0", "test")


def test_shapenet_hdf5_trains_on_train_and_val_and_checks_part_ids(tmp_path):
    for name in ("train0", "val0", "test0"):
        write_h5(
            tmp_path / f"hdf5_data/ply_data_{name}.h5",
            shapes(1, 8),
            [[1]],
            pid=np.full((1, 8), 4 + 9 * (name == "test0")),
        )
    assert len(ShapeNetPart(tmp_path, "train")) == 2
    with pytest.raises(InputError, match=r"test0\.h5: cloud 0 has part id 13"):
        ShapeNetPart(tmp_path, "test")
    path = write_h5(tmp_path / "add_global_0.h5", shapes(1, 2), [1], pid=[[4, 255]])
    assert ShapeNetPart(tmp_path, "train").read_suite_file(path)["part"].tolist() == [[4, STRAY]]


def test_a_written_suite_is_repeatable_and_never_passes_for_the_official_one(tmp_path):
    dataset = SyntheticShapes("test", 1, 64)
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        GeneratedSuite(dataset, seed).write(tmp_path / folder)
    contents = [
        [
            (tmp_path / folder / suite_kind().file_name(split)).read_bytes()
            for split in suite_kind().splits
        ]
        for folder in "abc"
    ]
    assert contents[0] == contents[1] != contents[2]
    with h5py.File(tmp_path / "a/add_local_4.h5") as file:
        assert (file["data"].shape, file["label"].shape) == ((10, 95, 3), (10, 1))
        assert (file["pid"][:, 64:] == UNLABELED).all()
    stored, generated = StoredSuite(dataset, tmp_path / "a"), GeneratedSuite(dataset, 1)
    assert (stored.source, stored.identity) == ("generated", generated.identity)
    assert_close(
        stored.load(Split("jitter", 2)), generated.load(Split("jitter", 2)), rtol=0, atol=0
    )

    with pytest.raises(InputError, match="belongs to another suite"):
        GeneratedSuite(dataset, 2).write(tmp_path / "a")
    (tmp_path / "c/rotate_0.h5").replace(tmp_path / "a/rotate_0.h5")
    with pytest.raises(InputError, match=r"rotate_0\.h5: belongs to another suite"):
        StoredSuite(dataset, tmp_path / "a")
    with pytest.raises(InputError, match=r"rotate_0\.h5: no such file"):
        StoredSuite(dataset, tmp_path / "c")
