import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint.geometry import sensor_corruptions, views
from adaptpoint.geometry.corruptions import ADDED
from adaptpoint.geometry.draws import Draws
from adaptpoint.geometry.sensor_corruptions import SENSOR_CORRUPTIONS
from adaptpoint.ops import gather

SIZES = {
    "lidar": [768] * 5,
    "density_inc": [512] * 5,
    "density": [949, 874, 799, 724, 649],
    "cutout": [964, 934, 874, 814, 724],
    "upsampling": [1228, 1280, 1365, 1536, 2048],
    "background": [1046, 1049, 1053, 1058, 1075],
}
UNBOXED = {"lidar", "density_inc", "density", "cutout", "gaussian"}


def spheres(batch=2, count=1024):
    return F.normalize(torch.randn(batch, count, 3), dim=2)


def corrupted(name, xyz, severity=5, seed=0):
    return SENSOR_CORRUPTIONS[name](xyz, severity, Draws(xyz, torch.Generator().manual_seed(seed)))


@pytest.fixture
def unboxed(monkeypatch):
    monkeypatch.setattr(sensor_corruptions, "_boxed", lambda xyz: xyz)


def test_the_names_are_the_official_files_in_table_order():
    assert " ".join(SENSOR_CORRUPTIONS) == (
        "occlusion lidar density_inc density cutout uniform gaussian impulse upsampling background "
        "rotation shear distortion distortion_rbf distortion_rbf_inv"
    )


@pytest.mark.parametrize("name", SENSOR_CORRUPTIONS)
def test_sizes_frames_and_seeds(name):
    xyz = spheres() / 2
    before = xyz.clone()
    results = [corrupted(name, xyz, severity) for severity in range(1, 6)]
    assert [result.xyz.shape[1] for result in results] == SIZES.get(name, [1024] * 5)
    moved, source = results[-1]
    assert torch.equal(xyz, before) and torch.equal(moved, corrupted(name, xyz).xyz)
    assert not torch.equal(moved, corrupted(name, xyz, seed=1).xyz)
    assert source is None or (source.shape == moved.shape[:2] and source.min() >= ADDED)
    if name not in UNBOXED:
        assert_close(moved.amax((1, 2)), torch.ones(2))
        assert_close(moved.amax(1), -moved.amin(1))
    elif name not in ("lidar", "gaussian"):
        assert torch.equal(moved, gather(xyz, source))


@pytest.mark.parametrize("name", SENSOR_CORRUPTIONS)
def test_tiny_and_flat_clouds_stay_finite(name):
    line = torch.linspace(-1, 1, 40)[None, :, None] * torch.tensor([1.0, 0, 0])
    for xyz in (spheres(2, 1), spheres(2, 3), spheres(2, 37).double(), line):
        moved = corrupted(name, xyz).xyz
        assert moved.numel() and moved.isfinite().all() and moved.dtype == xyz.dtype


def test_a_camera_sees_the_cap_that_faces_it():
    xyz, camera = spheres(1, 2048), torch.tensor([[[0.0, 0, 3]]])
    seen = views.visible(xyz, camera)
    assert seen[xyz[..., 2] > 0.4].all() and not seen[xyz[..., 2] < 0].any()


@pytest.mark.parametrize("severity", [1, 3])
def test_a_views_severity_is_its_direction(severity):
    xyz = spheres(8, 256)
    x, y, z = gather(xyz, corrupted("occlusion", xyz, severity).source).mean(1).T
    assert ((x.atan2(z).rad2deg() % 360 - 72 * severity).abs() < 50).all() and (y > 0.2).all()


def test_scan_lines_are_a_degree_apart_and_keep_range_and_azimuth():
    xyz, camera = spheres(1).double(), torch.tensor([[[0.0, 2, 4]]]).double()
    moved, hit = views.scan_lines(xyz, camera, torch.ones(1, 1024, dtype=torch.bool))
    old, new = (xyz - camera)[hit], (moved - camera)[hit]
    assert 0.4 < hit.float().mean() < 0.6
    assert_close(new.norm(dim=1), old.norm(dim=1))
    assert_close(new[:, 0] / new[:, 2], old[:, 0] / old[:, 2])
    old, new = (F.normalize(rays)[:, 1].acos().rad2deg() for rays in (old, new))
    assert_close(new - new.min(), (new - new.min()).round())
    assert (new - old).abs().max() <= 0.25


def test_patches_are_neighbours():
    xyz = spheres(1, 2048)
    dense = corrupted("density_inc", xyz, 1).xyz[0]
    assert len(dense) == 1024 and len(dense[:100].unique(dim=0)) == 100
    assert (dense[:100] - dense[0]).norm(dim=1).max() < (dense[100:] - dense[0]).norm(dim=1).min()


def test_the_noises_have_their_published_sizes(unboxed):
    xyz = spheres() / 2
    assert 0.049 < (corrupted("uniform", xyz).xyz - xyz).abs().max() < 0.0501
    assert (corrupted("gaussian", xyz, 2).xyz - xyz).std() == pytest.approx(0.015, rel=0.05)
    kicks = (corrupted("impulse", xyz).xyz - xyz).abs()
    assert_close(kicks[kicks > 0], torch.full((2 * 102 * 3,), 0.1))


def test_the_linear_maps_have_their_published_form(unboxed):
    basis = torch.eye(3).expand(50, 3, 3)
    turned = corrupted("rotation", basis).xyz
    assert_close(turned @ turned.mT, basis)
    about_y = turned[:, 0, 2].asin().rad2deg().abs()  # as in Rx Ry Rz, and no other order
    assert about_y.min() >= 12.5 and about_y.max() <= 17.5
    amounts = (corrupted("shear", basis).xyz - basis).abs()
    assert not amounts[:, :, 1].any() and (amounts > 0).sum() == 4 * 50
    assert amounts[amounts > 0].min() >= 0.2 and amounts.max() <= 0.3


@pytest.mark.parametrize("name", ["distortion_rbf", "distortion_rbf_inv"])
def test_radial_distortions_move_each_node_by_the_stated_distance(name, unboxed):
    steps = torch.linspace(-1, 1, 5)
    nodes = torch.cartesian_prod(steps, steps, steps)[None]
    distances = (corrupted(name, nodes, 4).xyz - nodes).norm(dim=2)
    assert_close(distances, torch.full((1, 125), 0.1), atol=1e-3, rtol=0)


def test_a_lattice_corner_follows_its_node_alone(unboxed):
    corner_and_middle = torch.tensor([[1.0, 1, 1], [0, 0, 0]]).expand(400, 2, 3)
    spread = (corrupted("distortion", corner_and_middle).xyz - corner_and_middle).std((0, 2))
    expected = torch.tensor([1, (70 / 256) ** 1.5]) / math.sqrt(3)
    assert_close(spread, expected, atol=0, rtol=0.06)
