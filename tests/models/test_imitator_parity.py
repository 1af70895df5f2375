"""The released imitator's and discriminator's outputs for seeded weights."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import seeded
from adaptpoint.models import Discriminator, Imitator
from adaptpoint.models.published.loading import load_by_layout

MODES = pytest.mark.parametrize("mode", ["eval", "train"])


def loaded(network, name):
    manifest = json.loads((Path(__file__).parent / f"parity/{name}.json").read_text())
    weights = {key: torch.from_numpy(value) for key, value in seeded.weights(manifest).items()}
    load_by_layout(network, weights, network.published_layouts(), name)
    assert sum(parameter.numel() for parameter in network.parameters()) == manifest["parameters"]
    return manifest


def outputs_of(layer):
    outputs = []
    layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
    return outputs


def assert_matches(ours, vector, key):
    assert_close(ours.cpu(), torch.tensor(vector[key]), atol=vector["atol"], rtol=0)


@MODES
@torch.no_grad()
def test_the_imitator_equals_the_original(mode, device):
    imitator = Imitator().to(device).train(mode == "train")
    vector = loaded(imitator, "adaptpoint_imitator")[mode]
    controls = outputs_of(imitator.deformation_controller.prediction)
    cloud = torch.from_numpy(seeded.clouds(vector["batch"], vector["points"])).to(device)
    levels = imitator.feature_extractor(cloud)
    imitator.deformation_controller(levels)
    assert_matches(controls[0], vector, "controls")
    logits = imitator.mask_controller.logits(levels)
    assert_matches(logits[:, vector["point_indices"]], vector, "mask_logits")


@MODES
@torch.no_grad()
def test_the_discriminator_equals_the_original(mode, device):
    discriminator = Discriminator(dropout=0).to(device)
    manifest = loaded(discriminator, "adaptpoint_discriminator")
    vector = manifest[mode]
    cloud = torch.from_numpy(seeded.clouds(vector["batch"], vector["points"])).to(device)
    for _ in range(manifest["warm_up"]):  # each pass is one power iteration
        discriminator(cloud[:, :8])
    hidden = outputs_of(discriminator.head[6])
    assert_matches(discriminator.train(mode == "train")(cloud), vector, "logits")
    assert_matches(hidden[0], vector, "hidden")
