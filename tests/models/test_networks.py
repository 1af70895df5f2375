"""What every further classifier and segmenter must do, at small sizes."""

import json
from pathlib import Path

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

import seeded
from adaptpoint.apis import load_config
from adaptpoint.errors import InputError
from adaptpoint.models.published import load_published
from adaptpoint.registry import MODELS
from helpers import assembled, shapes

CLASSIFIERS = ["rscnn", "simpleview", "curvenet", "paconv"]
SEGMENTERS = [
    "pointnet",
    "pointnet2",
    "paconv",
    "gdanet",
    "pointtransformer",
    "pointmlp",
    "pointbert",
]
NETWORKS = [*CLASSIFIERS, *(f"{word}_parts" for word in SEGMENTERS)]
SHRUNK = {
    "simpleview": {"backbone.width": 4, "backbone.resolution": 32},
    "curvenet": {"backbone.centers": (96, 48, 24), "backbone.curves": 10},
    "pointnet2_parts": {"backbone.centers": (32, 8)},
    "pointtransformer_parts": {
        "backbone.width": 4,
        "backbone.centers": (32, 8),
        "backbone.inner_width": 16,
        "head.decoder.inner_width": 16,
    },
    "pointmlp_parts": {
        "backbone.width": 4,
        "backbone.centers": (32, 8),
        "head.decoder.widths": (8, 8),
    },
    "pointbert_parts": {
        "backbone.width": 24,
        "backbone.depth": 3,
        "backbone.patches": 8,
        "head.decoder.centers": (32, 16),
    },
}


def config(name, method="plain", **options):
    word, _, parts = name.partition("_")
    shrunk = {f"model.{key}": value for key, value in SHRUNK.get(name, {}).items()}
    dataset = "shapenetpart" if parts else "modelnet40"
    return load_config(f"{method}_{word}_{dataset}", options=shrunk | options)


def built(name, **backbone):
    model = config(name).model
    model.backbone.update(backbone)
    return MODELS.build(model)


def labeled(points):
    parts = torch.randint(50, points.shape[:2])
    return {"points": points, "label": torch.arange(len(points)), "part": parts}


@torch.no_grad()
def calibrate(model, batch):
    """With fresh statistics the logits are huge, or hardly depend on the cloud."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.momentum = 1
    model.logits(batch)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_it_takes_a_wolfmix_step(name):
    model, optimizer = assembled(config(name, "wolfmix"))
    before = parameters_to_vector(model.backbone.parameters())
    model.train_step(labeled(shapes(2, 96)), optimizer)
    assert 0 < (parameters_to_vector(model.backbone.parameters()) - before).abs().sum() < torch.inf


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_it_takes_an_adaptpoint_step_and_passes_feedback_to_the_imitator(name):
    options = {"method.imitator.width": 8, "method.adversarial": False}
    method, optimizers = assembled(config(name, "adaptpoint", **options))
    calibrate(method.model, labeled(shapes(10, 96)))
    watched = method.imitator.deformation_controller, method.model.backbone
    before = [parameters_to_vector(network.parameters()) for network in watched]
    method.train_step(labeled(shapes(2, 96)), optimizers)
    for network, old in zip(watched, before, strict=True):
        assert 0 < (parameters_to_vector(network.parameters()) - old).abs().sum() < torch.inf


@pytest.mark.parametrize("name", NETWORKS)
def test_it_trains_all_its_parameters_in_bfloat16_with_a_further_channel(name):
    model = built(name, in_channels=4)
    points = torch.cat([shapes(2, 80), torch.rand(2, 80, 1)], 2).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(labeled(points))
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert points.grad.isfinite().all() and points.grad.any()


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_a_lone_cloud_of_the_fewest_points_all_in_one_place_gives_finite_gradients(name):
    model = built(name)
    fewest = model.backbone.min_points
    points = torch.zeros(1, fewest, 3, requires_grad=True)
    model.loss(labeled(points)).backward()
    assert all(tensor.grad.isfinite().all() for tensor in (points, *model.parameters()))
    with pytest.raises(InputError, match=f"at least {fewest} points"):
        model.loss(labeled(points[:, 1:]))


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_logits_do_not_depend_on_the_batch(name):
    model, batch = built(name), labeled(shapes(4, 128))
    calibrate(model, batch)
    together = model.eval().logits(batch)
    alone = model.logits({key: values[2:3] for key, values in batch.items()})
    assert_close(together[2:3], alone, atol=2e-3, rtol=1e-3)
    assert (together[1] - together[2]).abs().max() > 0.01


@pytest.mark.slow
def test_point_berts_pretrained_encoder_loads_without_the_rest_of_its_file():
    manifest = json.loads((Path(__file__).parent / "parity/pointbert_partseg.json").read_text())
    weights = {key: torch.from_numpy(value) for key, value in seeded.weights(manifest).items()}
    encoder = ("encoder.", "reduce_dim.", "pos_embed.", "blocks.", "norm.", "cls_")
    kept = {f"transformer_q.{key}": weights[key] for key in weights if key.startswith(encoder)}
    others = ("transformer_q.mask_token", "transformer_q.lm_head.bias", "dvae.codebook", "queue")
    model = MODELS.build(load_config("plain_pointbert_shapenetpart").model)
    assert load_published(model, kept | dict.fromkeys(others, torch.ones(1)), "a").backbone_only
    assert torch.equal(model.backbone.class_token, weights["cls_token"].flatten())
    with pytest.raises(InputError, match=r"1 left over \(transformer_q.extra\)"):
        load_published(model, kept | {"transformer_q.extra": torch.ones(1)}, "a")
