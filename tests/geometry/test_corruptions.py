import math

import pytest
import torch
from torch.testing import assert_close

from adaptpoint.errors import InputError
from adaptpoint.geometry.corruptions import ADDED, CORRUPTIONS, SEVERITIES, corrupt
from adaptpoint.ops import gather
from helpers import shapes

COUNTS = {
    "dropout_global": [768, 640, 512, 384, 256],
    "dropout_local": [924, 824, 724, 624, 524],
    "add_global": [1034, 1044, 1054, 1064, 1074],
    "add_local": [1124, 1224, 1324, 1424, 1524],
}


@pytest.fixture(scope="module")
def xyz():
    return shapes(100, 1024)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_counts_sources_and_seeds(name, xyz, device):
    xyz = xyz[:4].to(device)
    for severity, count in zip(SEVERITIES, COUNTS.get(name, [1024] * 5), strict=True):
        first, again, other = (
            corrupt(xyz, name, severity, torch.Generator(device).manual_seed(s)) for s in (1, 1, 2)
        )
        assert first.xyz.shape == (4, count, 3)
        assert torch.equal(first.xyz, again.xyz) and not torch.equal(first.xyz, other.xyz)
        if name in COUNTS:
            originals = first.source[:, :1024]
            assert torch.equal(first.xyz[:, :1024], gather(xyz, originals))
            assert all(len(set(row)) == len(row) for row in originals.tolist())
            assert (first.source[:, 1024:] == ADDED).all()


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_clouds_draw_independently_and_keep_their_own_units(name, xyz):
    twins = xyz[:1].expand(2, -1, -1).double()
    near, far = (
        corrupt(cloud, name, 3, torch.Generator().manual_seed(0), unit_ball=False).xyz
        for cloud in (twins, 1000 * twins + 5e4)
    )
    assert not torch.allclose(near[0], near[1])
    assert_close((far - 5e4) / 1000, near)


def test_scale_stretches_each_axis_within_its_range_and_normalises(xyz):
    scaled = corrupt(xyz, "scale", 5).xyz
    assert_close(scaled.norm(dim=2).amax(1), torch.ones(100))
    factors = scaled.std(1) / xyz.std(1)
    assert 3 < (factors.amax(1) / factors.amin(1)).max() <= 4


def test_jitter_has_its_deviation_and_is_not_clipped(xyz):
    noise = corrupt(xyz, "jitter", 4).xyz - xyz
    assert noise.std() == pytest.approx(0.04, rel=0.01)
    assert noise.abs().max() > 0.16


def test_rotation_angles_fill_their_range():
    matrices = corrupt(torch.eye(3).expand(2000, 3, 3), "rotate", 3).xyz
    assert_close(matrices @ matrices.mT, torch.eye(3).expand(2000, 3, 3))
    angles = torch.stack(
        [
            matrices[:, 2, 1].atan2(matrices[:, 2, 2]),
            -matrices[:, 2, 0].asin(),
            matrices[:, 1, 0].atan2(matrices[:, 0, 0]),
        ]
    )
    assert_close(angles.abs().amax(1), torch.full((3,), math.pi / 10), atol=2e-3, rtol=0)


def test_local_drop_cuts_one_to_seven_holes():
    line = torch.nn.functional.pad(torch.linspace(-1, 1, 4000)[:, None], (0, 2)).expand(200, -1, -1)
    kept = corrupt(line, "dropout_local", 1).source.sort().values
    holes = (
        torch.nn.functional.pad(
            torch.nn.functional.pad(kept, (1, 0), value=-1), (0, 1), value=4000
        ).diff()
        > 1
    ).sum(1)
    assert set(holes.tolist()) == set(range(1, 8))


def test_global_noise_is_uniform_in_the_ball(xyz):
    added = corrupt(xyz, "add_global", 5).xyz[:, 1024:].flatten(0, 1)
    assert added.norm(dim=1).max() <= 1
    assert (added.norm(dim=1) < 0.5).float().mean() == pytest.approx(1 / 8, abs=0.015)
    assert added.mean(0).abs().max() < 0.03


def test_local_noise_has_its_spread_and_stays_in_the_ball(xyz):
    spreads = corrupt(torch.zeros(100, 1024, 3), "add_local", 5).xyz[:, 1024:].std((1, 2))
    assert 0.07 < spreads.min() < 0.09 and 0.11 < spreads.max() < 0.13
    assert corrupt(xyz, "add_local", 5).xyz.norm(dim=2).max() <= 1 + 1e-6


def test_a_small_cloud_loses_the_same_share():
    assert corrupt(shapes(2, 256), "dropout_local", 5).xyz.shape[1] == 131


@pytest.mark.parametrize(("name", "severity"), [("blur", 1), ("jitter", 0), ("jitter", 6)])
def test_unknown_corruptions_are_refused(name, severity, xyz):
    with pytest.raises(InputError, match=r"blur|1 to 5"):
        corrupt(xyz, name, severity)
