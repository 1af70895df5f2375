import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint.geometry.scans import sample_scan

PLACE = torch.tensor([5e5, 40.0, 5e6], dtype=torch.float64)


def sphere(count):
    return F.normalize(torch.randn(count, 3, dtype=torch.float64))


def sampled(*parts, count=256):
    return sample_scan(torch.cat(parts)[None], count, "y")


@pytest.mark.parametrize("size", [200, 900, 50_000])
@pytest.mark.parametrize(
    "strays",
    [
        lambda: PLACE + 4 * sphere(1),
        lambda: PLACE + 2000 * sphere(1),
        lambda: PLACE + 1e30 * sphere(2),
        lambda: PLACE + 8 * sphere(30),
        lambda: PLACE + 7 + sphere(20) / 50,
        lambda: torch.zeros(1, 3).double(),
        lambda: torch.zeros(100_000, 3).double(),
    ],
    ids=["near", "far", "huge", "shell", "clump", "zero", "zeros"],
)
def test_strays_change_nothing_but_the_count_set_aside(size, strays):
    xyz, added = PLACE + sphere(size), strays()
    clean, dirty = sampled(xyz), sampled(xyz, added)
    assert clean.set_aside == 0 and dirty.set_aside == len(added)
    assert torch.equal(dirty.rows, clean.rows)
    assert_close(dirty.xyz, clean.xyz)


def test_a_pile_beside_a_large_scan_is_set_aside():
    sample = sampled(sphere(50_000) + 1.5, torch.zeros(5000, 3).double())
    assert sample.rows.max() < 50_000 and sample.distinct == 256
    assert sample.set_aside.item() == pytest.approx(5000, rel=0.02)


@pytest.mark.parametrize("size", [1000, 30_000])
def test_thick_dust_does_not_set_the_scale(size):
    sample = sampled(sphere(size), torch.rand(size // 2, 3).double() * 6 - 3)
    assert sample.xyz.norm(dim=2).median() > 0.65  # with the dust it would be about 0.2
    assert 0.4 * size < sample.set_aside < 0.6 * size


def test_a_poles_top_and_a_far_wall_stay():
    top = torch.linspace(1.2, 5, 12).double()[:, None] * torch.tensor([0, 1, 0])
    steps = torch.linspace(-1.5, 1.5, 7).double()
    wall = torch.cartesian_prod(steps, steps, steps[:1] + 4)
    for part in (top, wall):
        sample = sampled(part, sphere(950))
        assert sample.set_aside == 0 and set(range(len(part))) <= set(sample.rows[0].tolist())


@pytest.mark.parametrize("size", [1, 2, 3, 9, 100])
def test_a_small_scan_repeats_only_its_own_points(size):
    xyz = sphere(size)
    sample = sampled(xyz, xyz)
    assert sample.distinct == size and sample.set_aside == 0 and sample.xyz.isfinite().all()
    assert len(sample.xyz[0, :size].unique(dim=0)) == size
    assert torch.equal(sample.rows[0], sample.rows[0, torch.arange(256) % size])
