import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint.errors import InputError
from adaptpoint.models import PointwiseClassifier
from adaptpoint.models.backbones import PointLite
from helpers import shapes

TINY = dict(points=(24, 8), widths=(8, 16), depths=(1, 1), neighbors=4, out_channels=12)


def classifier(**options):
    head = dict(num_classes=5, widths=[], smoothing=0)
    return PointwiseClassifier(backbone=dict(TINY, type="PointLite"), head=head, **options)


@pytest.mark.parametrize("size", [1, 10, 200])
def test_the_levels_have_the_stated_sizes_for_any_cloud(size):
    backbone = PointLite(in_channels=4, **TINY)
    pooled, levels, _ = backbone(torch.rand(2, size, 4))
    assert [level.features.shape[1:] for level in levels] == [(24, 8), (8, 12)]
    assert backbone.level_channels == [8, 12]
    pooled.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in backbone.parameters())


def test_a_block_sees_only_differences_between_neighbours():
    block = PointLite(**TINY).stages[0][0].eval()
    torch.nn.init.zeros_(block.reduce.weight)
    features, index = torch.randn(1, 6, 8), torch.randint(6, (1, 6, 3))
    assert_close(block(features + 3, index), block(features, index) + 3)
    assert not torch.allclose(block(features, index), block(features, index.roll(1, 1)))


def test_the_loss_adds_each_points_own_to_the_clouds():
    model, clouds, labels = classifier(point_weight=2).eval(), shapes(3, 64), torch.arange(3)
    of_points = model.head(model.backbone(clouds).levels[-1].features)
    expected = F.cross_entropy(of_points.mean(1), labels, reduction="none")
    expected += 2 * F.cross_entropy(
        of_points.mT, labels[:, None].expand(3, 8), reduction="none"
    ).mean(1)
    assert_close(model.losses({"points": clouds, "label": labels}), expected)


def test_misuse_is_named():
    with pytest.raises(InputError, match="mean_pooling must be off"):
        classifier(mean_pooling=True)
    with pytest.raises(InputError, match="falling numbers"):
        PointLite(points=(32, 64))


def test_the_second_pass_sees_the_mirror_image_and_only_in_testing():
    model, clouds, seen = classifier(second_pass=True), shapes(2, 64), []
    model.backbone.register_forward_hook(lambda _, cloud, output: seen.append((*cloud, output)))
    model(clouds)
    logits = model.eval()(clouds)
    (trained_on, _), (both, encoding) = seen
    assert len(trained_on) == 2 and torch.equal(both[2:].flip(1), clouds * torch.tensor([-1, 1, 1]))
    assert_close(logits, model.head((encoding.pooled[:2] + encoding.pooled[2:]) / 2))
