import copy

import pytest
import torch
from benchmarks.plain import yardstick
from torch.testing import assert_close

from adaptpoint.apis import load_config
from adaptpoint.batch import UNLABELED
from adaptpoint.models.adaptpoint import Discriminator, Imitator, feedback_loss
from helpers import assembled, shapes, tiny_config

NETWORKS = ("imitator", "discriminator", "model")


def built(options=None, device="cpu", **overrides):
    return assembled(tiny_config("adaptpoint", "unused", options=options, **overrides), device)


@pytest.fixture
def batch():
    return {"points": shapes(4, 128), "label": torch.arange(4)}


def test_the_networks_have_the_released_sizes():
    method = assembled(load_config("adaptpoint_pointnext_scanobjectnn"))[0]
    sizes = [sum(p.numel() for p in getattr(method, name).parameters()) for name in NETWORKS]
    assert sizes == [5_998_062, 800_671, 1_367_119]


def pairs_with_the_yardstick(ours, theirs):
    extractor = ours.feature_extractor
    deformation = ours.deformation_controller
    mask = ours.mask_controller
    units = [(extractor.stem, theirs.stem), *zip(mask.decoder, theirs.decode, strict=True)]
    units += [
        (deformation.summary, theirs.anchor_summary),
        (deformation.prediction, theirs.to_controls),
    ]
    units += [
        (mask.local, theirs.mask_local),
        (mask.summary, theirs.mask_global),
        (mask.prediction, theirs.to_mask),
    ]
    for n, stage in enumerate(extractor.stages):
        units.append((stage.widen, theirs.widen[n]))
        yield from ((stage.gain, theirs.gains[n]), (stage.shift, theirs.shifts[n]))
    for own, other in (
        (deformation.interaction, theirs.anchor_attention),
        (mask.interaction, theirs.point_attention),
    ):
        units += [(own.position, other.position), (own.output, other.out)]
        yield own.qkv.weight, other.qkv.weight
    for own, other in units:
        yield from zip(
            own.state_dict(keep_vars=True).values(),
            other.state_dict(keep_vars=True).values(),
            strict=True,
        )


@pytest.mark.parametrize("training", [True, False])
def test_the_imitator_equals_its_plain_form(training):
    ours = Imitator().double().train(training)
    theirs = yardstick.Imitator().double().train(training)
    pairs = list(pairs_with_the_yardstick(ours, theirs))
    assert len(pairs) == len(ours.state_dict())
    with torch.no_grad():
        for own, other in pairs:
            if own.requires_grad and own.dim() == 1:
                own.normal_()
            other.copy_(own.view_as(other))
    xyz = shapes(2, 384).double()
    levels = ours.feature_extractor(xyz)
    outputs = [*ours.deformation_controller(levels), ours.mask_controller.logits(levels)]
    anchors, controls, logits = theirs.decide(xyz)
    angles, scales, shifts = controls.chunk(3, -1)
    expected = [
        anchors,
        torch.deg2rad(10 * angles.tanh()),
        1 + 2 * scales.sigmoid(),
        shifts.tanh() / 4,
        logits,
    ]
    assert_close(outputs, expected)
    for results in (outputs, expected):
        sum(result.sin().sum() for result in results).backward()
    for own, other in pairs:
        assert_close(own.flatten(), other.flatten())
        if own.requires_grad:
            assert_close(own.grad.flatten(), other.grad.flatten(), rtol=1e-6, atol=1e-6)


def test_the_discriminator_equals_its_plain_form():
    ours, theirs = Discriminator().eval(), yardstick.Discriminator().eval()
    for own, other in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        other.copy_(own.view_as(other))
    xyz = shapes(3, 100).requires_grad_()
    losses = (
        torch.nn.functional.binary_cross_entropy_with_logits(ours(xyz), torch.full((3,), 0.9)),
        theirs(xyz, 0.9),
    )
    assert_close(*losses)
    first, second = (
        torch.autograd.grad(loss, [xyz, *net.parameters()])
        for loss, net in zip(losses, (ours, theirs), strict=True)
    )
    assert_close([g.flatten() for g in first], [g.flatten() for g in second])


def test_feedback_loss_is_equation_10_and_never_overflows():
    assert_close(
        feedback_loss(torch.tensor([1.0, 3, 4]), torch.tensor(1.5), 2),
        (1 - torch.tensor([-2.0, 0, 1]).exp()).abs(),
    )
    wild = torch.tensor(500.0, requires_grad=True)
    feedback_loss(wild, torch.tensor(1.0), 2).backward()
    assert 0 < wild.grad < torch.inf


@pytest.mark.parametrize("per_cloud", [False, True])
def test_feedback_alone_reaches_both_controllers(batch, per_cloud):
    method, _ = built({"method.adversarial": False, "method.per_cloud_feedback": per_cloud})
    method.imitator_loss(batch, method.imitate(batch))[0].backward()
    for part in (
        method.imitator.deformation_controller,
        method.imitator.mask_controller,
        method.imitator.feature_extractor,
    ):
        assert all(p.grad.abs().sum() > 0 for p in part.parameters() if p.dim() == 2)
    assert all(p.grad is None for p in method.model.parameters())


@pytest.mark.parametrize("backbone", ["SpectralPointNet", "PointNet2"])
def test_each_update_changes_only_its_own_network(batch, backbone):
    method, optimizers = built({"method.discriminator.backbone.type": backbone})

    def changed_by(update, *arguments):
        before = copy.deepcopy(method.state_dict())
        result = update(*arguments)
        changed = (
            key
            for key, values in method.state_dict().items()
            if not torch.equal(values, before[key])
        )
        assert all(p.grad is None and p.requires_grad for p in method.parameters())
        assert all(module.training for module in method.modules())
        return {key.split(".")[0] for key in changed if not key.endswith(("._u", "._v"))}, result

    changed, (imitated, _) = changed_by(method.update_imitator, batch, optimizers["imitator"])
    assert changed == {"imitator"}
    assert changed_by(method.update_discriminator, batch, imitated, optimizers["discriminator"])[
        0
    ] == {"discriminator"}
    assert changed_by(method.update_model, imitated, optimizers)[0] == {"model"}


def test_masked_points_sit_at_the_origin_and_lose_only_their_labels(batch):
    method, _ = built()
    heights = torch.rand(4, 128, 1)
    imitated = method.imitate(
        {"points": torch.cat([batch["points"], heights], 2), "part": torch.ones(4, 128).long()}
    )
    masked = (imitated["points"][..., :3] == 0).all(2)
    assert 0.35 < masked.float().mean() < 0.65
    assert torch.equal(imitated["part"] == UNLABELED, masked)
    assert torch.equal(imitated["points"][..., 3:], heights)


def test_beta_rises_over_the_run_or_stays_as_given():
    for given, expected in (((2, 3), [2, 2.5, 3]), (4, [4, 4, 4])):
        method, _ = built({"method.beta": given})
        assert [method.set_progress(p) or method.beta.item() for p in (0, 0.5, 1)] == expected


def test_the_feedback_is_taken_behind_the_models_front_end(batch):
    method, optimizers = built({"data_preprocessor.front_end": [dict(type="EvenSample", count=32)]})
    sizes = []
    method.model.backbone.register_forward_pre_hook(
        lambda _, given: sizes.append(given[0].shape[1])
    )
    method.train_step(batch, optimizers)
    assert sizes == [32, 32, 32]


@pytest.mark.parametrize("dataset", ["modelnet40", "shapenetpart", "synthetic"])
def test_the_imitator_gets_the_unit_ball_and_the_model_gets_no_pile(batch, dataset):
    options = {"method.imitator.width": 8, "model.backbone.width": 4}
    method, optimizers = assembled(load_config(f"adaptpoint_pointnext_{dataset}", options=options))
    seen = []
    method.update_model = lambda batch, _: seen.append(batch) or {}
    method.train_step({**batch, "part": torch.arange(128).expand(4, -1) % 50}, optimizers)
    imitation, (trained_on,) = method.last_imitation, seen
    assert_close(imitation.clean.norm(dim=2).amax(1), torch.ones(4))
    assert_close(imitation.clean.mean(1), torch.zeros(4, 3))
    assert (trained_on["part"] != UNLABELED).all()
    for cloud, xyz, keep in zip(trained_on["points"], imitation.xyz, imitation.keep, strict=True):
        assert torch.equal(cloud.unique(dim=0), xyz[keep[:, 0] > 0].unique(dim=0))


def test_scanobjectnn_keeps_the_published_pile():
    for name in ("adaptpoint", "frozen", "percloud"):
        assert load_config(f"{name}_pointnet_scanobjectnn").method.pile


def test_rsmix_mixes_the_imitated_clouds(batch):
    mix = dict(type="RSMix", probability=1, max_points=8)
    method, optimizers = built({"data_preprocessor.augmentations": [mix], "method.pile": True})
    seen = []
    method.model.head.losses = lambda logits, batch, _: seen.append(batch) or logits.sum(1)
    method.train_step(batch, optimizers)
    assert (seen[-1]["points"] == 0).all(2).float().mean() > 0.3
    assert seen[-1]["mix_weights"][:, 1].min() > 0


def test_amp_keeps_geometry_in_float32(batch, device):
    method, optimizers = built(device=device, amp=True)
    kinds = []
    method.model.backbone.stem.register_forward_hook(
        lambda _, given, made: kinds.append((given[0].dtype, made.dtype))
    )
    log = method.train_step(batch, optimizers)
    assert set(kinds) == {(torch.float32, torch.bfloat16)}
    assert all(value.isfinite() for value in log.values())
    radii = method.last_imitation.deformed.norm(dim=2).amax(1)
    assert_close(radii, torch.ones_like(radii), atol=1e-6, rtol=0)


def test_a_step_reads_no_value_and_has_no_data_dependent_shape(batch):
    """The meta device has shapes only, so either would raise.

    On a GPU, either makes the host wait.
    """
    steps = [
        dict(type="PointWOLF"),
        dict(type="RSMix", probability=1),
        dict(type="EvenSample", count=32),
    ]
    steps += [
        dict(type="Corrupt", name="dropout_local", severity=1),
        dict(type="FarthestPointResample", count=16, candidates=20),
    ]
    method, optimizers = built({"data_preprocessor.augmentations": steps}, "meta")
    log = method.train_step({**batch, "points": batch["points"][:, :32]}, optimizers)
    assert log["loss"].is_meta


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_step_never_waits_for_the_gpu(batch):
    method, optimizers = built(device="cuda")
    batch = {key: values.pin_memory() for key, values in batch.items()}
    method.train_step(batch, optimizers)
    torch.cuda.set_sync_debug_mode("error")
    try:
        log = method.train_step(batch, optimizers)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log["loss"].isfinite()
