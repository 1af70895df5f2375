import json

import pytest
import torch
from torch.nn import functional as F

from adaptpoint import apis
from adaptpoint.adversarial import (
    AddAttack,
    AdversarialTraining,
    DropAttack,
    KNNAttack,
    PerturbAttack,
    distances,
)
from adaptpoint.adversarial.campaign import Campaign
from adaptpoint.models import Classifier
from helpers import TINY_PLAIN, as_flags, refusal, run, shapes, tiny_config

LABELS, TARGETS = torch.zeros(3).long(), torch.ones(3).long()


def victim(xyz):
    """Says class 1 once any point has x over 0.55."""
    return F.pad(100 * (xyz[..., 0].amax(1, keepdim=True) - 0.55), (1, 0))


@pytest.fixture
def xyz():
    clouds = torch.rand(3, 60, 3) * 0.4
    clouds[:, 7, 0] = 0.5
    return clouds


def test_perturb_hits_its_target_with_a_nearly_least_change(xyz):
    attacked = PerturbAttack(rounds=4, steps=40)(victim, xyz, LABELS, TARGETS)
    assert torch.equal(victim(attacked).argmax(1), TARGETS)
    assert distances.frobenius(attacked, xyz).max() < 0.07


@pytest.mark.parametrize("measure", ["chamfer", "hausdorff"])
def test_add_leaves_the_originals_and_appends_points_near_them(xyz, measure):
    attacked = AddAttack(200, 900, rounds=3, steps=30, measure=measure, count=10)(
        victim, xyz, LABELS, TARGETS
    )
    assert attacked.shape[1] == 70 and torch.equal(attacked[:, :60], xyz)
    assert torch.equal(victim(attacked).argmax(1), TARGETS)
    assert distances.hausdorff(attacked, xyz).max() < 0.07**2


def test_knn_keeps_every_point_within_its_reach(xyz):
    attacked = KNNAttack(steps=60, rate=0.01)(victim, xyz, LABELS, TARGETS)
    assert torch.equal(victim(attacked).argmax(1), TARGETS)
    assert (attacked - xyz).norm(dim=2).max() == pytest.approx(0.1, abs=1e-6)


def test_drop_removes_exactly_the_points_that_carry_the_class(xyz):
    xyz[:, 20:23, 0] = torch.tensor([0.56, 0.57, 0.58])
    attacked = DropAttack(3, at_once=1)(victim, xyz, TARGETS, LABELS)
    assert attacked.shape[1] == 57 and attacked[..., 0].max() == 0.5
    assert distances.hausdorff(attacked, xyz).max() == 0


def test_adversarial_training_raises_the_loss_within_its_reach():
    model = AdversarialTraining(
        Classifier(dict(type="PointNet"), dict(num_classes=4)),
        reach=0.05,
    ).eval()
    batch = {"points": shapes(4, 64), "label": torch.arange(4)}
    attacked = model.attack(batch)
    assert model.model.loss(batch | {"points": attacked}) > model.model.loss(batch)
    assert (attacked - batch["points"]).norm(dim=2).max() <= 0.05 + 1e-6


def test_the_command_labels_threats_resumes_and_refuses_other_clouds(tmp_path, capsys, monkeypatch):
    for seed in (0, 1):
        apis.train(
            tiny_config(
                "plain", tmp_path / str(seed), options={"test_cfg.clean_only": True}, seed=seed
            )
        )
    arguments = [
        "attack",
        "plain_pointnext_synthetic",
        tmp_path / "0/epoch_1.pth",
        tmp_path / "1/epoch_1.pth",
    ]
    arguments += [
        "--attacks",
        "perturb",
        "add-hd",
        "--rounds",
        1,
        "--steps",
        2,
        "--batch-size",
        4,
        *as_flags(TINY_PLAIN),
    ]
    run(*arguments, "--work-dir", tmp_path / "whole")
    results = json.loads((tmp_path / "whole/attacks.json").read_text())
    assert [(row["threat"], row["defense"]) for row in results["rows"]] == [
        (threat, defense)
        for threat in ("white-box", "white-box", "transfer")
        for defense in ("none", "srs", "sor")
    ]

    calls, attacked = [], Campaign._attacked

    def interrupted_once(*given):
        calls.append(given)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return attacked(*given)

    monkeypatch.setattr(Campaign, "_attacked", interrupted_once)
    with pytest.raises(AssertionError):
        run(*arguments, "--work-dir", tmp_path / "resumed")
    run(*arguments, "--work-dir", tmp_path / "resumed")
    assert len(calls) == 2 * 2 * 3 + 1
    assert json.loads((tmp_path / "resumed/attacks.json").read_text()) == results

    source = next((tmp_path / "whole").glob("attacked_*"))
    line = refusal(
        capsys, *arguments, "--samples", 5, "--transfer-from", source, "--work-dir", tmp_path
    )
    assert "perturb.h5: holds attacks on other clouds" in line
