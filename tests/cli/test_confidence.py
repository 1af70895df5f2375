"""What the end of training adds: right norm statistics, probabilities and novelty."""

import numpy as np
import pytest
import torch

from adaptpoint import apis
from adaptpoint.engine.model_loading import load_model
from adaptpoint.errors import InputError
from adaptpoint.evaluation.diagnosis import calibration_error
from adaptpoint.models.novelty import distances, fit_groups
from helpers import stored

KNOWN = ("ball", "rod", "tube")


def shape(kind, random, count=300):
    angle, along = random.uniform(0, 2 * np.pi, count), random.uniform(-1, 1, count)
    radius = {
        "ball": np.sqrt(1 - along**2),
        "rod": 0.08,
        "tube": 0.5,
        "funnel": 0.02 + (along + 1) ** 3 / 4,
    }[kind]
    xyz = np.stack([radius * np.cos(angle), radius * np.sin(angle), along], 1)
    return xyz * random.uniform(0.85, 1.15, 3) + random.normal(0, 0.01, xyz.shape)


def shapes(kinds, each, seed):
    random = np.random.default_rng(seed)
    return [shape(kind, random) for kind in kinds for _ in range(each)]


def train(folder, **options):
    for split, each, seed in (("train", 12, 0), ("test", 10, 1)):
        for number, xyz in enumerate(shapes(KNOWN, each, seed)):
            path = folder / "scans" / split / KNOWN[number // each] / f"{number}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, xyz)
    options |= {f"{split}_dataloader.dataset.num_points": 128 for split in ("train", "test")}
    options |= {"model.backbone.width": 8, "train_dataloader.sampler.min_clouds": 64}
    config = apis.load_config(
        "plain_pointnext_folder",
        data_root=folder / "scans",
        work_dir=folder / "run",
        epochs=3,
        inputs=["size"],
        options=options | {"test_cfg.clean_only": True},
    )
    return apis.train(config), folder / "run/epoch_3.pth"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("confidence"))


def answers(trained, scans, key):
    predictions = apis.PointCloudInferencer(trained[1], show_progress=False)(scans)["predictions"]
    return np.array([prediction[key] for prediction in predictions])


def test_a_dozen_steps_give_a_model_that_works_since_its_norms_are_measured_anew(trained, tmp_path):
    lagging, _ = train(tmp_path, **{"default_hooks.finishing.settled_after": 0})
    assert trained[0]["clean"] >= 0.9 > lagging["clean"]


def test_scores_are_probabilities_and_known_shapes_pass(trained):
    scans = shapes(KNOWN, 30, seed=2)
    is_right = answers(trained, scans, "label") == np.repeat(KNOWN, 30)
    assert calibration_error(answers(trained, scans, "score"), is_right) < 0.1
    assert answers(trained, scans, "unknown").mean() < 0.15


def test_another_class_noise_ground_and_a_giant_are_unknown(trained):
    random = np.random.default_rng(3)
    strangers = [
        *shapes(["funnel"], 4, seed=4),
        random.normal(size=(2000, 3)) / 3,
        random.uniform(size=(500, 3)) * (2, 2, 0.01),
        20 * shape("tube", random),
    ]
    assert answers(trained, strangers, "unknown").all()
    assert answers(trained, strangers[-1:], "score")[0] < 0.5


def test_calibration_changes_no_label_and_adds_no_weights(trained):
    model, _ = load_model(trained[1])
    batch = {"points": torch.randn(8, 128, 4)}
    assert torch.equal(model.assess(batch).logits.argmax(1), model.logits(batch).argmax(1))
    assert not any("calibration" in key for key in model.state_dict())


def test_a_damaged_calibration_is_named(trained, tmp_path):
    checkpoint = stored(trained[1])
    del checkpoint["meta"]["calibration"]["threshold"]
    torch.save(checkpoint, tmp_path / "bad.pth")
    with pytest.raises(InputError, match=r"bad\.pth: its calibration is damaged"):
        load_model(tmp_path / "bad.pth")


def test_a_tight_class_is_not_measured_by_the_spread_of_a_loose_one():
    torch.manual_seed(0)
    descriptors = torch.cat([0.01 * torch.randn(60, 2), 20 + torch.randn(60, 2)])
    groups = fit_groups(descriptors, torch.arange(120) // 60)
    near_tight, within_loose = distances(torch.tensor([[1.0, 0], [21, 20]]), *groups).amin(1)
    assert near_tight > 5 * within_loose
