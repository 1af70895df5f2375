"""The networks of the defences, and the solids that one of them learns from."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from torch.nn import functional as F
from torch.testing import assert_close

import seeded
from adaptpoint import catalog
from adaptpoint.apis import convert, load_config
from adaptpoint.datasets import MeshFolder, SyntheticShapes, SyntheticSolids, surfaces
from adaptpoint.engine.defenses import trained_defense
from adaptpoint.errors import InputError
from adaptpoint.geometry import solids
from adaptpoint.io.solids import read_solid
from adaptpoint.models.restorers.planes import SIDE, Cells, sample_planes
from helpers import assembled

MANIFEST = json.loads((Path(__file__).parent / "parity/punet.json").read_text())


def check_points(published, vector, folder, device):
    convert(load_config("defenses/punet"), published, folder / "out")
    network = trained_defense("dup-net", folder / "out").network.to(device)
    assert sum(parameter.numel() for parameter in network.parameters()) == MANIFEST["parameters"]
    points = network(torch.from_numpy(seeded.clouds(vector["batch"], vector["points"])).to(device))
    wanted = torch.tensor(vector["logits"])
    assert_close(points[:, vector["point_indices"]].cpu(), wanted, atol=vector["atol"], rtol=0)


def test_punet_gives_the_originals_points(tmp_path, device):
    weights = {key: torch.from_numpy(value) for key, value in seeded.weights(MANIFEST).items()}
    torch.save(weights, tmp_path / "in")
    check_points(tmp_path / "in", MANIFEST["eval"], tmp_path, device)


@pytest.mark.skipif("ADAPTPOINT_DATA" not in os.environ, reason="needs the published weights")
def test_punets_published_weights_give_the_recorded_points(tmp_path):
    vector = MANIFEST["published"]
    check_points(
        Path(os.environ["ADAPTPOINT_DATA"], "weights", vector["file"]), vector, tmp_path, "cpu"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in catalog.config_names() if n.startswith("defenses/")])
def test_every_config_lowers_its_loss(name):
    batch = SyntheticSolids(300, split="train", per_class=1, num_points=256).clouds
    batch = {key: values[:2] for key, values in batch.items()}
    model, optimizer = assembled(load_config(name, options={"data_preprocessor.defenses": []}))
    losses = [model.train_step(batch, optimizer)["loss"] for _ in range(5)]
    assert losses[-1] < 0.98 * losses[0]


def test_planes_are_sampled_as_by_grid_sample():
    planes, places = torch.randn(2, 3 * 64, 5), (torch.rand(2, 30, 3) - 0.5) * SIDE
    images = planes.view(2, 3, 8, 8, 5).permute(1, 0, 4, 2, 3)
    wanted = sum(
        F.grid_sample(image, places[:, None][..., axes] / SIDE * 2, align_corners=True)[:, :, 0].mT
        for image, axes in zip(images, ([2, 0], [1, 0], [2, 1]), strict=True)
    )
    assert_close(sample_planes(planes, places, 8), wanted, atol=1e-4, rtol=0)


def test_points_pool_with_those_of_their_own_cloud_that_share_a_cell():
    xyz = torch.tensor([[-0.3, -0.3, -0.3], [-0.3, 0.3, -0.3]]).expand(2, 2, 3)  # they share xz
    cells, features = Cells(xyz, 2), torch.tensor([[[1.0], [3]], [[-10], [-30]]])
    assert cells.maxima(features).flatten().tolist() == [5, 9, -30, -70]
    assert cells.planes(features)[0].flatten().tolist() == [2, 0, 0, 0, 1, 3, 0, 0, 1, 0, 3, 0]


@pytest.mark.parametrize(
    ("surface", "volume"),
    [  # each with its skin of 0.015
        (surfaces.box(1, 0.5, 0.3), 1.03 * 0.53 * 0.33),
        (surfaces.cylinder(0.4, 0.6), np.pi * 0.415**2 * 0.63),
        (surfaces.spindle(0.4, 1), 4 / 3 * np.pi * 0.415**2 * 0.515),
        (surfaces.arch(0.5, 0.2), np.pi * 0.215**2 * (np.pi * 0.5 + 0.03)),
        (surfaces.lathe((0.6, 0.6), (-0.5, 0.5)), 2 * np.pi * 0.6 * 1.02 * 0.03),  # an open tube
    ],
)
def test_a_surface_holds_its_own_points_and_its_volume(surface, volume):
    rng, moved = np.random.default_rng(0), surface.turned("x", 0.7).at(0.1, -0.2, 0)
    assert moved.contains(moved.sample(rng, 200)).all()
    assert 8 * moved.contains(rng.uniform(-1, 1, (100_000, 3))).mean() == pytest.approx(
        volume, 0.08
    )


def test_the_solids_are_the_built_in_shapes():
    clouds = SyntheticSolids(64, split="test", per_class=1, num_points=32).clouds
    assert torch.equal(clouds["points"], SyntheticShapes("test", 1, 32).clouds["points"])
    around, near = clouds["inside"].float().view(10, 2, 32).mean((0, 2))
    assert around < 0.1 and 0.3 < near < 0.6


@pytest.mark.parametrize("kind", ["off", "obj", "STL", "ply"])
@pytest.mark.parametrize("flipped", [slice(0), slice(None), slice(0, None, 3)])
def test_a_ring_has_its_inside_whichever_way_its_faces_turn(kind, flipped, tmp_path, monkeypatch):
    monkeypatch.setattr(solids, "_PAIRS_AT_ONCE", 5000)
    ring = trimesh.creation.annulus(0.4, 0.8, 0.6, sections=48)
    faces = ring.faces.copy()
    faces[flipped] = faces[flipped, ::-1]
    trimesh.Trimesh(ring.vertices, faces, process=False).export(tmp_path / f"ring.{kind}")
    places = torch.rand(1000, 3, dtype=torch.float64) * 2 - 1
    depth = torch.minimum(0.2 - (places[:, :2].norm(dim=1) - 0.6).abs(), 0.3 - places[:, 2].abs())
    clear = depth.abs() > 0.005
    assert torch.equal(
        read_solid(tmp_path / f"ring.{kind}").contains(places)[clear], depth[clear] > 0
    )


def test_solids_that_overlap_are_inside_where_they_do(tmp_path):
    boxes = [trimesh.creation.box().apply_translation([shift] * 3) for shift in (0, 0.5)]
    trimesh.util.concatenate(boxes).export(tmp_path / "boxes.off")
    assert read_solid(tmp_path / "boxes.off").contains(torch.tensor([[0.2, 0.3, 0.26]]).double())


def test_a_folder_of_meshes_is_split_stood_up_and_checked(tmp_path):
    for height in (2, 3, 4):
        trimesh.creation.box([1, 1, height]).export(tmp_path / f"{height}.stl")
    train, test = (MeshFolder(tmp_path, split, 500, 400).clouds for split in ("train", "test"))
    assert (len(train["label"]), len(test["label"])) == (2, 1)
    low, high = test["points"][0].aminmax(dim=0)
    in_box = ((low < test["queries"]) & (test["queries"] < high)).all(2)
    assert (high - low).argmax() == 1 and torch.equal(in_box, test["inside"])

    (tmp_path / "Test").mkdir()
    box = trimesh.creation.box()
    trimesh.Trimesh(box.vertices, box.faces[1:]).export(tmp_path / "Test/open.obj")
    assert len(MeshFolder(tmp_path, "train", 8, 8)) == 3
    with pytest.raises(InputError, match=r"open.obj: is not watertight.* 3 of its edges"):
        MeshFolder(tmp_path, "test")
    with pytest.raises(InputError, match="both to train and to test on, but has 0 and 1"):
        MeshFolder(tmp_path / "Test", "train")
