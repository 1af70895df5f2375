"""A segmenter that encodes a clean sample, and labels every point."""

import pytest
import torch
from torch.testing import assert_close

from adaptpoint.apis import load_config
from adaptpoint.batch import UNLABELED
from adaptpoint.catalog import word_files
from adaptpoint.geometry import resampling
from adaptpoint.models.heads.losses import PartCrossEntropy
from adaptpoint.models.layers import Encoding, Level
from adaptpoint.registry import MODELS
from helpers import assembled, shapes

SEGMENTERS = [name.removesuffix("_parts") for name in word_files("backbone") if "_parts" in name]


def test_strays_change_no_label_and_get_their_own():
    model = assembled(load_config("robust_pointlite_shapenetpart"))[0].eval()
    xyz, label = shapes(2, 700), torch.arange(2)
    strays = torch.tensor([[3.0, 0, 0], [0, -2, 2], [-2, 2, 1]]).expand(2, -1, -1)
    with torch.no_grad():
        clean = model.logits({"points": xyz, "label": label})
        noisy = model.logits({"points": torch.cat([xyz, strays], 1), "label": label})
    assert noisy.shape == (2, 703, 50) and noisy.isfinite().all()
    assert_close(noisy[:, :700], clean, atol=1e-3, rtol=0)


def test_the_decoder_tells_apart_points_that_share_one_center():
    decoder = MODELS.build(
        dict(type="OffsetDecoder", in_channels=4, level_channels=[4], category_channels=1)
    ).eval()
    encoding = Encoding(torch.ones(1, 4), [Level(torch.zeros(1, 1, 3), torch.ones(1, 1, 4))])
    left, right = decoder(encoding, torch.tensor([[[-0.1, 0, 0], [0.1, 0, 0]]]), torch.ones(1, 1))[
        0
    ]
    assert (left - right).abs().max() > 0.01


def test_the_overlap_loss_is_one_minus_the_iou_and_skips_unlabelled_points():
    parts = torch.tensor([[0] * 9 + [1] * 3 + [UNLABELED] * 5])
    logits = 50.0 * torch.nn.functional.one_hot(torch.tensor([[0] * 10 + [1] * 2 + [2] * 5]), 4)
    added = PartCrossEntropy(overlap_weight=2)(logits, parts) - PartCrossEntropy()(logits, parts)
    assert_close(added, torch.tensor([(1 - 10 / 11) + (1 - 3 / 4)]))


def test_denoising_passes_over_quiet_clouds_without_changing_the_result(monkeypatch):
    xyz = shapes(10, 1024) + torch.linspace(0, 0.04, 10)[:, None, None] * torch.randn(10, 1024, 3)
    quick = resampling.denoised(xyz, 24)
    monkeypatch.setattr(resampling, "_SURELY_QUIET", -1)
    assert torch.equal(quick, resampling.denoised(xyz, 24))
    assert torch.equal(quick[0], xyz[0]) and not torch.equal(quick[-1], xyz[-1])


@pytest.mark.slow
@pytest.mark.parametrize("backbone", SEGMENTERS)
def test_the_recipe_fits_every_segmenters_backbone(backbone):
    model, optimizer = assembled(load_config(f"robust_{backbone}_shapenetpart"))
    batch = {"points": shapes(2, 600), "label": torch.arange(2), "part": torch.randint(5, (2, 600))}
    assert model.train_step(batch, optimizer)["loss"].isfinite()
    assert model.eval().logits(batch).shape == (2, 600, 50)
