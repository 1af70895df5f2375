"""The defences that rebuild a cloud, and the attacks that see a defence."""

import json
import os
from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch
import trimesh
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.adversarial import SORAE, DUPNet, IFDefense, PGDAttack
from adaptpoint.adversarial.victims import Sight
from adaptpoint.configuration.choices import defense_steps
from adaptpoint.engine.defenses import trained_defense
from adaptpoint.engine.model_loading import load_model
from adaptpoint.errors import InputError
from adaptpoint.models import CloudPreprocessor, OccupancyNetwork, PatchAutoEncoder, PUNet
from adaptpoint.transforms import SOR, SRS
from helpers import TINY_DATA, as_flags, refusal, results_in, run, shapes, stored, tiny_config

SMALL_OCCUPANCY = {"resolution": 8, "width": 8, "blocks": 2, "filters": 4, "depth": 2}


class Ball(nn.Module):
    """An occupancy network that sees a ball of its cloud's mean radius."""

    input_points = 600

    def frame(self, xyz):
        return 0, 2.5

    def encode(self, xyz):
        return xyz.norm(dim=2).mean(1, keepdim=True)

    def decode(self, radius, places):
        return 200 * (radius - places.norm(dim=2))


def sphere(points=400):
    return F.normalize(torch.randn(1, points, 3), dim=2)


def test_if_defense_brings_points_to_the_surface_and_apart():
    xyz = sphere() * (1 + 0.03 * torch.randn(1, 400, 1))
    xyz[0, 0] = 3
    with torch.inference_mode():
        restored = IFDefense(Ball(), count=300)(xyz)
    radii = restored.norm(dim=2)
    assert restored.shape == (1, 300, 3) and (radii - 1.017).abs().max() < 0.015
    assert torch.pdist(restored[0]).min() > 0.03


def test_if_defenses_gradient_leaves_its_points_and_reaches_the_inputs_near_each():
    xyz = sphere().requires_grad_()
    defense = IFDefense(Ball(), steps=40, count=400)
    restored = defense(xyz)
    assert torch.equal(restored, defense(xyz.detach()))
    (gradient,) = torch.autograd.grad(restored[0, 0, 0], xyz)
    reached = xyz[gradient[..., 0] > 0]
    assert gradient.sum() == 1 and len(reached) > 8
    assert (reached - restored[0, 0]).norm(dim=1).max() < 0.6


@pytest.mark.parametrize(
    "make",
    [
        lambda: DUPNet(PUNet(), count=1100),
        lambda: SORAE(PatchAutoEncoder(16, 8, 4, 4, 16).eval(), count=1100),
        lambda: IFDefense(OccupancyNetwork(**SMALL_OCCUPANCY).eval(), steps=2, count=1100),
    ],
)
def test_a_cloud_is_restored_alike_in_any_batch_and_place_and_without_its_outlier(make, device):
    defense, xyz = make(), shapes(2, 100).to(device)
    xyz[:, 5] = 4
    restored = defense(xyz.requires_grad_())
    (gradient,) = torch.autograd.grad(restored.square().sum(), xyz)
    assert restored.shape == (2, 1100, 3) and gradient.isfinite().all()
    assert gradient.any() and not gradient[:, 5].any()
    with torch.no_grad():
        assert_close(defense(2 * xyz[1] + 1), 2 * restored[1] + 1, atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="no channels beyond xyz"):
        defense(torch.rand(50, 4))


def reaching_out():
    """Says class 1 once any point has x over 0.55."""
    return SimpleNamespace(
        data_preprocessor=CloudPreprocessor(),
        logits=lambda batch: F.pad(batch["points"][..., 0].amax(1, keepdim=True) - 0.55, (1, 0)),
    )


@pytest.mark.parametrize("defense", [SOR(), SRS()])
def test_an_attacker_who_sees_the_defense_gets_past_it(defense):
    model, labels = reaching_out(), torch.zeros(1).long()
    xyz = torch.rand(1, 60, 3) * 0.5
    (row, *_) = sorted({*range(60)} - {*SRS()(torch.arange(60.0).expand(3, 60).T)[:, 0].tolist()})
    xyz[0, row] = torch.tensor([0.52, 2, 2])  # the nearest to the line, and removed by both
    answers = []
    for sight in (Sight(), Sight([defense])):
        attack = PGDAttack(steps=20, reach=0.1)
        attacked = attack(lambda xyz: sight.logits(model, xyz), xyz, labels, labels)  # noqa: B023
        assert (attacked - xyz).norm(dim=2).max() <= 0.1 + 1e-6
        answers += [
            seen.logits(model, attacked).argmax().item() for seen in (Sight(), Sight([defense]))
        ]
    assert answers == [1, 0, 1, 1]


def test_draws_keep_the_logits_and_spread_the_gradient_over_other_samples():
    model, xyz = reaching_out(), torch.rand(1, 60, 3).requires_grad_()
    one, many = (Sight([SRS()], draws).logits(model, xyz) for draws in (1, 16))
    (gradient,) = torch.autograd.grad(many.sum(), xyz)
    assert torch.equal(one, many) and gradient.sum() == 1 and gradient.count_nonzero() > 1


def test_the_gradient_through_the_shipped_models_front_end_leads_to_a_wrong_class():
    model, xyz = load_model("modelnet40")[0], shapes(2, 1024)
    xyz[1] += 0.02 * torch.randn(1024, 3)  # enough for Denoise to act
    labels = Sight().logits(model, xyz).argmax(1)
    attacked = PGDAttack(8, 0.1)(lambda xyz: Sight().logits(model, xyz), xyz, labels, labels)
    assert (Sight().logits(model, attacked).argmax(1) != labels).all()


def test_a_path_may_hold_commas_and_options_follow_it(tmp_path):
    (step,) = defense_steps(f"IF-Defense={tmp_path}/A,b=c.pth,steps=20,rate=1e-2")
    assert (step["weights"], step["steps"], step["rate"]) == (f"{tmp_path}/A,b=c.pth", 20, 0.01)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    apis.train(tiny_config("plain", folder / "plain", options={"test_cfg.clean_only": True}))
    flags = ["--epochs", 1, "--work-dir", folder / "ae", *as_flags(TINY_DATA | {"model.width": 8})]
    run("train", "defenses/autoencoder_synthetic", *flags)
    return SimpleNamespace(classifier=folder / "plain/epoch_1.pth", ae=folder / "ae/epoch_1.pth")


def test_the_commands_take_a_trained_defense_and_name_its_weights(runs, tmp_path, capsys):
    defense = f"sor-ae={runs.ae},count=64"
    run("test", runs.classifier, "--clean-only", "--defense", defense, "--work-dir", tmp_path)
    (step,) = results_in(tmp_path)["test_time"]
    assert step.startswith("SORAE(weights='autoencoder_synthetic ") and "count=64" in step

    flags = ["--attacks", "pgd,steps=2", "--defenses", "none", defense, "--work-dir", tmp_path]
    run("attack", runs.classifier, *flags, "--adaptive")
    assert "Adaptive, through the defence" in capsys.readouterr().out
    rows = json.loads((tmp_path / "attacks.json").read_text())["rows"]
    assert [(row["threat"], row["defense_steps"], step in row["source"]) for row in rows] == [
        ("white-box", [], False),
        ("white-box", [step], False),
        ("adaptive", [], False),
        ("adaptive", [step], True),
    ]
    assert rows[1]["clean"] == results_in(tmp_path)["clean"]
    assert rows[3]["attacks"]["pgd"]["distance"] != rows[1]["attacks"]["pgd"]["distance"]

    (through,) = tmp_path.glob("attacked_*_through_*")
    run("attack", runs.classifier, *flags, "--transfer-from", through)
    rows = json.loads((tmp_path / "attacks.json").read_text())["rows"]
    assert {row["threat"] for row in rows} == {"transfer"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--defenses dup-net", "needs its network's checkpoint"),
        ("--defenses dup-net={ae}", "holds a PatchAutoEncoder, but dup-net needs a PUNet"),
        ("--defenses sor-ae={ae}.gone", "no such file"),
        ("--defenses sor-ae={ae},size=3", "size"),
        ("--defenses sor={ae}", "takes no weights"),
        ("--defenses dup", "must be one of none, srs"),
        ("--attacks knn,rounds=2", "has no option rounds, only steps"),
        ("--attacks pgd,steps=0", "steps must be positive"),
        ("--attacks pgd,steps=1.5", "steps is a whole number"),
        ("--attacks pgd pgd,steps=1", "named twice"),
        ("--draws 2", "add --adaptive"),
        ("{ae}", "holds a defence's network"),
    ],
)
def test_what_cannot_be_run_is_refused_before_any_attack(runs, flags, cause, tmp_path, capsys):
    words = [word.format(ae=runs.ae) for word in flags.split()]
    assert cause in refusal(capsys, "attack", runs.classifier, *words, "--work-dir", tmp_path)
    assert not list(tmp_path.glob("attacked_*"))


def test_weights_run_no_code_and_name_no_steps(runs, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    checkpoint = stored(runs.ae)
    checkpoint["meta"]["model"]["data_preprocessor"] = {
        "type": "os.mkdir",
        "path": str(tmp_path / "ran"),
    }
    torch.save(checkpoint, tmp_path / "named.pth")
    trained_defense("sor-ae", tmp_path / "named.pth")
    torch.save(checkpoint | {"extra": Payload()}, tmp_path / "pickled.pth")
    with suppress(InputError):
        trained_defense("sor-ae", tmp_path / "pickled.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_clouds_that_a_defense_trained_on_are_not_scored(runs, tmp_path, capsys):
    swapped = {"train_dataloader.dataset.split": "test", "test_dataloader.dataset.split": "train"}
    flags = ["--epochs", 1, "--work-dir", tmp_path, *as_flags(TINY_DATA | swapped)]
    run("train", "defenses/autoencoder_synthetic", *flags)
    for command, flag in (("test", "--defense"), ("attack", "--defenses")):
        words = [
            runs.classifier,
            flag,
            f"sor-ae={tmp_path}/epoch_1.pth",
            "--work-dir",
            tmp_path / "x",
        ]
        assert "behind autoencoder_synthetic" in refusal(capsys, command, *words)


@pytest.mark.slow
def test_an_occupancy_network_learns_from_meshes_and_defends(runs, tmp_path, capsys):
    (tmp_path / "meshes").mkdir()
    for number in range(6):
        trimesh.creation.box([1, 1 + number / 9, 1.5]).export(tmp_path / f"meshes/{number}.off")
    options = {f"model.{key}": size for key, size in SMALL_OCCUPANCY.items()}
    options |= {"model.turn": False, "optim_wrapper.optimizer.lr": 0.01}
    options |= {"train_dataloader.batch_size": 1, "model.queries": 512}
    flags = ["--data-root", tmp_path / "meshes", "--epochs", 30, *as_flags(options)]
    run("train", "defenses/occupancy_meshes", "--work-dir", tmp_path / "run", *flags)
    weights = tmp_path / "run/epoch_30.pth"
    run("test", weights, "--work-dir", tmp_path / "again")
    first, again = (
        json.loads((tmp_path / f / "restoration.json").read_text()) for f in ("run", "again")
    )
    assert first["scores"] == again["scores"] and first["scores"]["IoU"] > 0.6

    defense = f"if-defense={weights},steps=8,count=64"
    flags = ["--attacks", "pgd,steps=1", "--defenses", defense, "--adaptive", "--draws", 2]
    run("attack", runs.classifier, *flags, "--work-dir", tmp_path)
    assert "2 draws" in json.loads((tmp_path / "attacks.json").read_text())["rows"][1]["source"]
    assert "holds a defence's network" in refusal(capsys, "predict", weights, tmp_path / "meshes")
    points_alone = as_flags({"train_dataloader.dataset.type": "SyntheticShapes"})
    line = refusal(
        capsys, "train", "defenses/occupancy_synthetic", "--work-dir", tmp_path, *points_alone
    )
    assert "has points alone" in line
