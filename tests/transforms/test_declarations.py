import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.data import DataLoader, default_collate

from adaptpoint import transforms as T
from adaptpoint.batch import select_clouds, turn_directions, warp_clouds, xyz_of
from adaptpoint.datasets import CloudDataset, collate_clouds, corrupt_batch
from adaptpoint.errors import InputError
from adaptpoint.geometry.corruptions import CORRUPTIONS as SEVEN
from adaptpoint.geometry.corruptions import Corrupted
from adaptpoint.io.hdf5 import read_clouds, write_clouds
from adaptpoint.models.adaptpoint import Imitator
from adaptpoint.registry import CORRUPTIONS

REORDERING = [
    T.ShufflePoints(),
    T.RandDrop(),
    T.FarthestPointResample(20, 30),
    T.SRS(10),
    T.RSMix(probability=1),
    T.RSMix("knn", probability=1),
    T.PointCutMix(probability=1),
    T.Corrupt("dropout_local", 3),
    T.Corrupt("add_local", 3, unit_ball=False),
]


def numbered(clouds=4, points=60):
    """Channel 3 and three declared keys hold each point's number, from 1. Normals follow."""
    numbers = torch.arange(1, clouds * points + 1).view(clouds, points)
    normals = F.normalize(torch.randn(clouds, points, 3), dim=2)
    return {
        "points": torch.cat([torch.rand(clouds, points, 3) - 0.5, numbers[..., None], normals], 2),
        "label": torch.arange(clouds),
        "number": numbers,
        "pair": torch.stack([numbers, -numbers], 2).double(),
        "odd": numbers % 2 == 1,
        "point_keys": ("number", "pair", "odd"),
        "directions": (4,),
    }


def assert_aligned(batch):
    numbers = torch.as_tensor(batch["points"])[..., 3].long()
    assert_close(torch.as_tensor(batch["number"]), numbers)
    assert_close(torch.as_tensor(batch["pair"]), torch.stack([numbers, -numbers], -1).double())
    assert_close(torch.as_tensor(batch["odd"]), numbers % 2 == 1)


def tiny_triangles(clouds=3, count=30):
    """Three near points for each triangle, each with the triangle's normal."""
    corners = torch.rand(clouds, count, 1, 3).double() - 0.5
    xyz = (corners + 1e-6 * torch.randn(clouds, count, 3, 3).double()).flatten(1, 2)
    return {"points": torch.cat([xyz, triangle_normals(xyz)], 2), "directions": (3,)}


def triangle_normals(xyz):
    a, b, c = xyz.unflatten(1, (-1, 3)).unbind(2)
    normals = F.normalize(torch.linalg.cross(b - a, c - a), dim=2, eps=1e-30)
    return normals.repeat_interleave(3, 1)


class Numbered(CloudDataset):
    name, classes, directions = "numbered", tuple("abcd"), (4,)

    def load(self):
        return {key: value for key, value in numbered().items() if torch.is_tensor(value)}


@pytest.mark.parametrize("transform", REORDERING)
def test_declared_keys_follow_their_points_and_undeclared_ones_are_refused(transform):
    batch = numbered()
    result = transform(batch)
    assert_aligned(result)
    assert not torch.equal(result["number"], batch["number"])
    with pytest.raises(InputError, match=r"declare it with point_keys=\('odd',\)"):
        transform(batch | {"point_keys": ("number", "pair")})


def test_a_numpy_sample_is_treated_like_a_batch():
    batch = numbered()
    sample = batch | {key: batch[key][0].numpy() for key in ("points", *batch["point_keys"])}
    assert_aligned(T.SOR()(sample))
    with pytest.raises(InputError, match="'number' has a value for each point"):
        T.SOR()(sample | {"point_keys": ()})


def test_an_added_point_has_zeros():
    corrupted = corrupt_batch(numbered(), "add_local", 5)
    assert corrupted["points"].shape[1] == 89 and not corrupted["points"][:, 60:, 3:].any()
    assert_aligned(corrupted)


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomTurn(),
        T.RandomTilt(),
        T.RandomScale(0.5, 2),
        T.Corrupt("rotate", 5),
        T.Corrupt("scale", 5, unit_ball=False),
        *(T.Corrupt(name, 2) for name in ("rotation", "shear", "distortion")),
        *(T.Corrupt(name, 2) for name in ("distortion_rbf", "distortion_rbf_inv")),
        T.PointWOLF(max_scale=2),
        T.PointWOLF(max_scale=2, unit_ball=False),
    ],
)
def test_normals_stay_normal_to_the_surface(transform):
    batch = tiny_triangles()
    points = transform(batch)["points"]
    assert not torch.allclose(points[..., 3:], batch["points"][..., 3:], atol=1e-2)
    assert_close(points[..., 3:], triangle_normals(points[..., :3]), atol=1e-3, rtol=0)


def test_normals_follow_an_imitation():
    batch = tiny_triangles()
    imitation = Imitator(mask=False, width=8).double()(xyz_of(batch))
    points = warp_clouds(batch, imitation.xyz, imitation.warp)["points"]
    assert points[..., 3:].requires_grad
    assert_close(points[..., 3:], triangle_normals(points[..., :3]), atol=1e-3, rtol=0)


def test_a_mirror_leaves_normals_pointing_outward():
    batch, signs = numbered(), torch.tensor([-1.0, 1, 1])
    mirrored = turn_directions(batch, signs.diag().expand(4, 1, 3, 3))
    assert_close(mirrored["points"][..., 4:], batch["points"][..., 4:] * signs)


def test_blended_normals_have_unit_length():
    assert_close(T.PointMixup()(numbered())["points"][..., 4:].norm(dim=2), torch.ones(4, 60))


@pytest.mark.parametrize("name", SEVEN)
def test_declarations_change_no_draw(name):
    batch = numbered()
    whole, bare = (
        corrupt_batch(given, name, 3, torch.Generator().manual_seed(0))
        for given in (batch, {"points": xyz_of(batch)})
    )
    assert torch.equal(xyz_of(whole), bare["points"])


def test_a_registered_corruption_may_both_select_and_move(monkeypatch):
    def halve(xyz, severity, draws):
        return Corrupted(xyz[:, :30] / 2, torch.arange(30).expand(len(xyz), -1))

    monkeypatch.setitem(CORRUPTIONS.module_dict, "halve", halve)
    batch = numbered()
    halved, center = T.Corrupt("halve", 1, unit_ball=False)(batch), xyz_of(batch).mean(1, True)
    assert_close(xyz_of(halved), (xyz_of(batch)[:, :30] + center) / 2)
    assert_aligned(halved)


@pytest.mark.parametrize("rows", [slice(1, 3), [1, 2], torch.tensor([False, True, True, False])])
def test_selecting_clouds_keeps_the_declarations(rows):
    batch = numbered() | {"file": list("wxyz"), "crop": 9}
    some = select_clouds(batch, rows)
    assert some["label"].tolist() == [1, 2] and some["file"] == ["x", "y"] and some["crop"] == 9
    assert some["point_keys"] == batch["point_keys"] and some["directions"] == (4,)
    assert_aligned(some)


@pytest.mark.parametrize("collate", [collate_clouds, default_collate])
@pytest.mark.parametrize("pipeline", [[], [T.RSMix(probability=1)]])
def test_a_dataset_declares_for_its_batches(collate, pipeline):
    dataset = Numbered("train", 60, pipeline, point_keys=["number", "pair", "odd"])
    assert dataset.metainfo["directions"] == [4] and len(dataset.metainfo["point_keys"]) == 3
    (batch,) = DataLoader(dataset, 4, collate_fn=collate)
    assert_aligned(T.ShufflePoints()(batch))
    assert not torch.allclose(T.RandomTurn()(batch)["points"][..., 4], batch["points"][..., 4])


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"point_keys": ("absent",)}, "no such entry"),
        ({"point_keys": ("label",)}, "not one value or vector for each"),
        ({"point_keys": "number"}, "must be a tuple"),
        ({"directions": (5,)}, "7 channels in all"),
        ({"directions": (0,)}, "after xyz"),
        ({"directions": (3, 4)}, "of its own"),
    ],
)
def test_a_wrong_declaration_is_named(declaration, message):
    with pytest.raises(InputError, match=message):
        Numbered("train", 60, **declaration)
    with pytest.raises(InputError, match=message):
        T.RandomTurn()(numbered() | declaration)


def test_a_file_of_clouds_reads_back_whole(tmp_path):
    batch = numbered()
    write_clouds(tmp_path / "a.h5", batch, {})
    read = read_clouds(tmp_path / "a.h5", 4)
    assert [read.pop(key) for key in ("point_keys", "directions")] == [batch["point_keys"], (4,)]
    assert_close(read, {key: batch[key] for key in ("points", "label", *batch["point_keys"])})
