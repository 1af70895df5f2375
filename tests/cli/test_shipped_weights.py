"""The shipped weights work by name, and the metafile points at what exists."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import trimesh
from mmengine import load

from adaptpoint import apis, catalog
from adaptpoint.engine.checkpoint_format import read_checkpoint, write_checkpoint
from adaptpoint.errors import InputError
from adaptpoint.models import PointwiseClassifier
from helpers import run

ROOT = Path(__file__).parents[2]


def a_chair():
    """With z up: a seat at 0.45, a back above it, and four legs."""
    boxes = [((0, 0, 0.45), (0.45, 0.45, 0.04)), ((0, 0.21, 0.7), (0.45, 0.04, 0.5))]
    boxes += [((x, y, 0.22), (0.04, 0.04, 0.44)) for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    return trimesh.util.concatenate(
        [trimesh.creation.box(size).apply_translation(center) for center, size in boxes]
    )


def test_they_find_a_chairs_back_seat_and_legs_and_label_strays_too():
    scan = np.array(trimesh.sample.sample_surface(a_chair(), 3000, seed=0)[0])
    scan = np.vstack([scan, np.random.default_rng(0).normal(0, 20, (5, 3))])[:, [1, 2, 0]]
    inferencer = apis.PointCloudInferencer("shapenetpart", show_progress=False)
    (answer,) = inferencer(scan, category="chair")["predictions"]
    parts, height = np.array(answer["parts"]), scan[:3000, 1]
    assert len(parts) == 3005 and parts.min() >= 0
    seat = (abs(height - 0.45) < 0.03) & (scan[:3000, 0] < 0.15)
    for part, where in enumerate([height > 0.55, seat, height < 0.35]):
        assert (parts[:3000][where] == part).mean() > 0.95


def test_they_name_a_chair_and_a_cone_with_or_without_strays_and_reject_noise():
    meshes = a_chair(), trimesh.creation.cone(0.4, 1)
    scans = [np.array(trimesh.sample.sample_surface(mesh, 3000, seed=0)[0]) for mesh in meshes]
    random = np.random.default_rng(0)
    scans += [np.vstack([scan, random.normal(0, 20, (5, 3))]) for scan in scans]
    inferencer = apis.PointCloudInferencer("modelnet40", show_progress=False)
    *answers, noise = inferencer([*scans, random.normal(size=(2000, 3))], up_axis="z")[
        "predictions"
    ]
    assert [answer["label"] for answer in answers] == ["chair", "cone"] * 2
    assert noise["unknown"]


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart"])
def test_they_are_small_and_name_only_the_default_data_folder(name):
    assert catalog.checkpoint_path(name).stat().st_size <= 4e6
    meta = read_checkpoint(name)["meta"]
    default = apis.load_config(meta["config_name"]).test_dataloader.dataset.data_root
    for loader in ("train_dataloader", "test_dataloader"):
        assert meta["settings"][loader]["dataset"]["data_root"] == default


def test_the_metafile_names_files_that_exist():
    (metafile,) = load(ROOT / "model-index.yml")["Import"]
    for model in load(ROOT / metafile)["Models"]:
        assert (ROOT / (model.get("Config") or model["Weights"])).is_file()


@pytest.mark.slow
def test_they_export(tmp_path):
    run("export", "modelnet40", tmp_path / "model.onnx")  # which checks it against PyTorch
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert [output.name for output in outputs] == ["logits", "novelty", "unknown"]


@pytest.mark.slow
def test_a_wrong_graph_is_refused_though_the_check_shapes_are_unknown(tmp_path, monkeypatch):
    checkpoint = read_checkpoint("modelnet40")
    checkpoint["meta"]["calibration"]["extent"] /= 1000  # so that every cloud is far outside
    write_checkpoint(checkpoint, tmp_path / "wary.pth")
    logits = PointwiseClassifier.logits
    monkeypatch.setattr(
        PointwiseClassifier,
        "logits",
        lambda model, batch: logits(model, batch).roll(int(torch.jit.is_tracing()), 1),
    )
    with pytest.raises(InputError, match="the export's scores differ"):
        apis.export(tmp_path / "wary.pth", tmp_path / "model.onnx")
