"""Imitators learn against a fixed classifier, and the measure of that moves."""

import copy
import json

import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.errors import InputError
from adaptpoint.geometry.frames import normalize
from adaptpoint.models import PolicyAugmentation, PolicyImitator, TaskModel
from adaptpoint.models.adaptpoint import AdaptPoint, measure_learning
from adaptpoint.models.learned.imitator import KINDS
from helpers import assembled, shapes, stored, tiny_config


class DislikesHeight(TaskModel):
    """A fixed classifier of flat clouds, whose loss grows as they leave their plane."""

    def __init__(self, gain):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(gain))

    def losses(self, batch, smoothed=True):
        return 0.01 + self.gain * batch["points"][..., 1].square().mean(1)


class Steps:
    """An optimiser wrapper for a network, or one that leaves it as it is."""

    def __init__(self, network=None, rate=0):
        self.optimizer = network and torch.optim.Adam(network.parameters(), rate)

    def optim_context(self, _):
        return torch.enable_grad()

    def update_params(self, loss):
        if self.optimizer:
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()


def flat_clouds(count, points=32):
    return {"points": torch.randn(count, points, 3) * torch.tensor([1, 0.02, 1])}


def only(kind):
    return PolicyImitator({name: float(name == kind) for name in KINDS})


def learning_after(method, steps, rate, clouds):
    initial = copy.deepcopy(method.imitator.state_dict())
    optimizers = {"model": Steps(), "imitator": Steps(method.imitator, rate)}
    for _ in range(steps):
        method.train_step(flat_clouds(clouds) | {"label": torch.zeros(clouds).long()}, optimizers)
    return measure_learning(method, initial, [flat_clouds(128)])


def test_the_policy_turns_clouds_until_they_are_hard_and_no_further():
    def turn_learned(gain):
        # Without moderation, only the classifier's losses can move it.
        method = PolicyAugmentation(DislikesHeight(gain), only("turn"), moderation=0)
        return learning_after(method, 60, 0.01, 64), method.describe_imitation()["deform_degrees"]

    (learning, degrees), (_, before_a_touchy_model) = turn_learned(40.0), turn_learned(4000.0)
    assert learning.hardness_gain > 4
    assert learning.initial_spreads["deform_degrees"] < 1e-5 < learning.spreads["deform_degrees"]
    assert degrees > 2 * before_a_touchy_model


def test_the_papers_imitator_learns_against_a_fixed_classifier():
    imitator = dict(width=4, mask=False)
    method = AdaptPoint(DislikesHeight(40.0), imitator, adversarial=False, beta=100)
    assert learning_after(method, 25, 0.03, 8).hardness_gain > 1.5


def test_an_unchanged_imitator_has_gained_nothing_and_measuring_changes_nothing():
    method = PolicyAugmentation(DislikesHeight(40.0), learns=False)
    assert learning_after(method, 2, 0.01, 8).hardness_gain == 1
    assert not method.networks()
    batches, state = [flat_clouds(8)], torch.get_rng_state()
    measure_learning(method, method.imitator.state_dict(), batches)
    assert torch.equal(state, torch.get_rng_state())


def test_each_kind_does_its_own_thing_alone():
    xyz = normalize(shapes(10, 200))
    made = {}
    for kind in KINDS:
        imitator = only(kind)
        for name, values in imitator.named_parameters():
            if name.endswith("shared"):
                values.data.fill_(0.75)
        made[kind] = imitator(xyz)
        assert (made[kind].keep.mean() < 0.9) == (kind == "mask")
        assert torch.allclose(made[kind].deformed, xyz, atol=1e-5) == (kind in ("mask", "clean"))
    turned = made["turn"].xyz
    assert_close(turned @ turned.mT, xyz @ xyz.mT, atol=1e-4, rtol=0)
    for kind, is_linear in (("stretch", True), ("bend", False)):
        fitted = xyz @ torch.linalg.lstsq(xyz, made[kind].xyz).solution
        assert torch.allclose(fitted, made[kind].xyz, atol=1e-3) == is_linear


def test_mixed_clouds_teach_the_imitator_nothing():
    method, _ = assembled(tiny_config("learned", "unused"))
    trial = method.imitator.trial(shapes(4, 64))
    batch = {"mix_labels": torch.zeros(4, 2), "mix_weights": torch.full((4, 2), 0.5)}
    method.imitator_loss(trial, batch, torch.arange(4.0)).backward()
    assert not any(values.grad.any() for values in method.imitator.parameters())


@pytest.mark.parametrize("odds", [{"jitter": 1}, {"turn": -1}, dict.fromkeys(KINDS, 0)])
def test_odds_that_make_no_sense_are_refused(odds):
    with pytest.raises(InputError, match="odds must be"):
        PolicyImitator(odds)


def test_a_run_logs_the_measure_and_keeps_the_initial_weights_through_a_resume(tmp_path):
    options = {"test_cfg.clean_only": True, "default_hooks.finishing.calibration": False}
    apis.train(tiny_config("learned", tmp_path, options=options))
    apis.train(tiny_config("learned", tmp_path, 2, options | {"resume": True}))
    first, last = (stored(tmp_path / f"epoch_{epoch}.pth") for epoch in (1, 2))
    assert_close(last["initial_imitator"], first["initial_imitator"])
    assert not last["initial_imitator"]["mask.shared"].any()
    assert last["state_dict"]["method.imitator.mask.shared"].any()
    logs = tmp_path.glob("*/vis_data/scalars.json")
    lines = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    measures = [line for line in lines if "hardness_gain" in line]
    assert len(measures) == 2 and all("spread_masked_chance" in line for line in measures)
