import importlib.util

import pytest
import torch
from mmengine.optim import OptimWrapperDict
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from adaptpoint.apis import load_config
from adaptpoint.batch import soft_labels
from adaptpoint.engine.optim import NetworkOptimWrapper
from adaptpoint.errors import InputError
from adaptpoint.models import AdaptPoint, Classifier, Discriminator, PartSegmenter, VotingTTA
from adaptpoint.registry import MODELS
from helpers import shapes

NEEDS_SPCONV = pytest.mark.skipif(not importlib.util.find_spec("spconv"), reason="needs spconv")
NAMES = ["pointnext", "pointnet", "pointnet2", "dgcnn", "rpc", "pct", "gdanet", "pointmae"]


@pytest.fixture(params=[*NAMES, pytest.param("sparse", marks=NEEDS_SPCONV)])
def backbone(request):
    if request.param == "pointmae":
        return dict(type="PointMAE", width=24, depth=3, patches=16)
    return dict(load_config(f"plain_{request.param}_modelnet40").model.backbone)


def calibrated(backbone):
    """With fresh statistics the logits hardly depend on the cloud, and would hide a fault."""
    model = Classifier(backbone, dict(num_classes=5))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1
    with torch.no_grad():
        model(shapes(4, 256))
    return model.eval()


@torch.no_grad()
def test_every_point_counts_at_every_size(backbone):
    model = calibrated(backbone)
    for count in (256, 524, 724, 1074, 1524):
        cloud = shapes(1, count)
        moved = cloud.clone()
        moved[0, -1] = 1.5
        assert (model(cloud) - model(moved)).abs().max() > 1e-4


@torch.no_grad()
def test_logits_do_not_depend_on_the_call_or_the_batch(backbone):
    model, clouds = calibrated(backbone), shapes(64, 96)
    alone = model(clouds[5:6])
    assert torch.equal(alone, model(clouds[5:6]))
    assert_close(model(clouds)[5:6], alone, atol=2e-3, rtol=1e-3)


def test_it_trains_under_adaptpoint_and_passes_feedback_to_the_imitator(backbone):
    model = AdaptPoint(
        Classifier(backbone, dict(num_classes=5)),
        dict(width=8),
        adversarial=False,
    )
    batch = {"points": shapes(2, 96), "label": torch.arange(2)}
    optimizers = {
        name: NetworkOptimWrapper(torch.optim.SGD(network.parameters(), lr=1))
        for name, network in (("imitator", model.imitator), ("model", model.model))
    }
    watched = model.imitator.deformation_controller, model.model.backbone
    before = [parameters_to_vector(network.parameters()) for network in watched]
    model.train_step(batch, OptimWrapperDict(**optimizers))
    for network, old in zip(watched, before, strict=True):
        assert 0 < (parameters_to_vector(network.parameters()) - old).abs().sum() < torch.inf


def test_it_can_be_the_discriminator_and_uses_all_its_parameters(backbone):
    discriminator = Discriminator(backbone)
    discriminator(shapes(2, 96)).sum().backward()
    assert all(p.grad.isfinite().all() for p in discriminator.parameters())


def test_mean_pooling_gives_the_head_the_mean_of_its_coarsest_features(backbone):
    model, given = Classifier(backbone, dict(num_classes=5), mean_pooling=True).eval(), []
    model.head.register_forward_pre_hook(lambda _, inputs: given.extend(inputs))
    clouds = shapes(2, 96)
    assert model(clouds).shape == (2, 5)
    pooled, levels, _ = model.backbone(clouds)
    assert_close(given[0], torch.cat([pooled, levels[-1].features.mean(1)], 1))
    assert_close(model.embed({"points": clouds}), given[0])


def test_it_can_segment_in_bfloat16(backbone):
    head = dict(type="PointwisePartHead", upsampling=(8,)) if backbone["type"] == "PointMAE" else {}
    model = PartSegmenter(backbone, dict(num_classes=2, num_parts=3, **head))
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(shapes(2, 96), label=torch.arange(2))
    logits.sum().backward()
    assert (logits.shape, logits.dtype) == ((2, 96, 3), torch.float32)
    assert all(p.grad.isfinite().all() for p in model.parameters())


def test_too_few_points_or_other_channels_are_refused():
    network = MODELS.build(dict(type="RPC"))
    with pytest.raises(InputError, match="RPC needs at least 64 points, but the clouds have 40"):
        network(torch.rand(2, 40, 3))
    with pytest.raises(InputError, match="in_channels=3"):
        network(torch.rand(2, 80, 4))


def test_the_loss_is_smoothed_cross_entropy_on_the_mixed_label():
    head = MODELS.build(
        dict(type="ClassificationHead", in_channels=4, num_classes=5, smoothing=0.2)
    )
    logits = torch.randn(2, 5)
    batch = {
        "mix_labels": torch.tensor([[0, 3], [2, 2]]),
        "mix_weights": torch.tensor([[0.7, 0.3], [0.5, 0.5]]),
    }
    expected = F.cross_entropy(
        logits, soft_labels(batch, 5), label_smoothing=0.25, reduction="none"
    )
    assert_close(head.losses(logits, batch), expected)


def test_unlabelled_points_stay_out_of_the_segmentation_loss():
    head = PartSegmenter(dict(type="PointNeXt", width=4), dict(num_classes=2, num_parts=3)).head
    logits, parts = torch.randn(2, 6, 3), torch.tensor([[0, -1, 2, 1, -1, 0], [-1] * 6])
    assert_close(
        head.losses(logits, {"part": parts}),
        torch.stack([F.cross_entropy(logits[0], parts[0], ignore_index=-1), torch.tensor(0.0)]),
    )


@torch.no_grad()
def test_voting_sums_the_logits_of_turns_about_the_up_axis():
    model, clouds = calibrated(dict(type="PointNet")), shapes(2, 64)
    voted = torch.stack(
        [own["logits"] for own in VotingTTA(model, views=4).test_step({"points": clouds})]
    )
    x, y, z = clouds.unbind(2)
    turns = [(x, y, z), (z, y, -x), (-x, y, -z), (-z, y, x)]
    assert_close(
        4 * voted, sum(model(torch.stack(turn, 2)) for turn in turns), atol=1e-2, rtol=1e-3
    )
