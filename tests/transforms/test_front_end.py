import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint import transforms as T
from adaptpoint.errors import InputError


def sphere(count):
    return F.normalize(torch.randn(count, 3)) / 2


def tagged(*parts):
    points = torch.cat(parts)[None]
    return {"points": points, "part": torch.arange(points.shape[1])[None]}


def test_outliers_decide_neither_the_sample_nor_its_frame_nor_its_height():
    xyz, clean = sphere(600), T.CleanSample(128, height_channel=3)
    strays = torch.tensor([[0, -3.0, 0], [2, 2, 2], [-1, 0, 0.5]])
    expected, found = (clean(T.AppendHeight()(b)) for b in (tagged(xyz), tagged(xyz, strays)))
    assert_close(found, expected)
    assert found["points"][..., :3].norm(dim=2).max() == pytest.approx(1)


def test_padding_by_repeats_hides_no_outlier():
    xyz = torch.cat([sphere(100), torch.tensor([[2.0, 0, 0]])])
    rows = T.CleanSample(256)(tagged(*[xyz] * 10))["part"][0]
    assert set(rows.tolist()) == set(range(100))
    assert torch.equal(rows[100:200], rows[:100])


def test_a_sparse_line_stays_and_dust_goes():
    line = torch.linspace(0.6, 2.4, 13)[:, None] * torch.tensor([0, 1, 0])
    dust = torch.rand(40, 3) * 2 + torch.tensor([1, -3, -1])
    rows = T.CleanSample(128)(tagged(sphere(2000), line, dust))["part"]
    assert rows.max() == 2012 and (rows >= 2000).sum() >= 11


def test_a_floor_goes_but_a_laptops_base_stays():
    sheet = (torch.rand(400, 3) * 2 - 1) * torch.tensor([0.8, 0.005, 0.8])
    ball, screen = sphere(600) + torch.tensor([0, 0.5, 0]), sheet[:, [0, 2, 1]] + 0.8
    screen[:, 0] -= 0.8
    clean = T.CleanSample(128, remove_floor=True)
    assert clean(tagged(sheet, ball))["part"].min() >= 400
    assert (clean(tagged(sheet, screen))["part"] < 400).sum() > 50
    assert (T.CleanSample(128)(tagged(sheet, ball))["part"] < 400).sum() > 30


@pytest.mark.parametrize("xyz", [sphere(1), sphere(4), torch.zeros(50, 3)])
def test_degenerate_clouds_stay_finite(xyz):
    sample = T.CleanSample(16, remove_floor=True)(xyz)
    assert sample.shape == (16, 3) and sample.isfinite().all()


def test_subsets_are_patches_or_scattered_and_of_the_stated_sizes():
    line = torch.arange(200.0)[None, :, None].expand(60, -1, 3)
    patches = [row.unique() for row in T.RandomSubset(1, 0.5, 0)(line)[..., 0]]
    assert all(100 <= len(kept) == kept[-1] - kept[0] + 1 for kept in patches)
    assert min(map(len, patches)) < 120
    scattered = [row.unique() for row in T.RandomSubset(0, sparse=1, fewest=20)(line)[..., 0]]
    assert 20 <= min(map(len, scattered)) < 30
    assert all(kept[-1] - kept[0] > 120 for kept in scattered)
    assert torch.equal(T.RandomSubset(0, sparse=0)(line).sort(1).values, line)


def test_each_cloud_has_its_own_chance():
    ones = torch.ones(400, 2, 3)
    doubled = T.OnSomeClouds(0.25, [dict(type="ScalePoints", factor=2)])(ones)
    assert torch.equal(doubled.amin((1, 2)), doubled.amax((1, 2)))
    assert doubled.mean() == pytest.approx(1.25, abs=0.08)
    mirrored = T.RandomMirror()(ones)
    assert mirrored.abs().eq(1).all() and mirrored[..., 1:].eq(1).all()
    assert mirrored[..., 0].mean().abs() < 0.2


def test_a_step_that_reorders_labels_cannot_be_applied_to_only_some():
    with pytest.raises(InputError, match="only transforms that move points"):
        T.OnSomeClouds(0.5, [dict(type="ShufflePoints")])(tagged(sphere(9)))


def test_denoising_thins_a_noisy_surface_and_leaves_clean_and_sparse_ones():
    clean = sphere(1024)
    noisy = clean + 0.035 * torch.randn(1024, 3)
    sparse = noisy[:128].repeat(8, 1)
    same, thinned, spared = T.Denoise()(torch.stack([clean, noisy, sparse]))
    assert torch.equal(same, clean) and torch.equal(spared, sparse)
    assert thinned.norm(dim=1).std() < 0.7 * noisy.norm(dim=1).std()
    padded = T.Denoise()(noisy.repeat(2, 1))
    assert torch.equal(padded[:1024], padded[1024:])
    assert_close(padded[:1024], thinned)
