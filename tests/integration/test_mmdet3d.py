"""Against the real mmdet3d. `.ci/run` builds its environment and sets REQUIRE_MMDET3D there."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope

from helpers import TINY_DATA, as_flags, run

if "REQUIRE_MMDET3D" not in os.environ:
    pytest.importorskip("mmdet3d.models")

from mmdet3d.registry import DATASETS, TRANSFORMS
from mmdet3d.structures import DepthPoints, LiDARPoints

EXAMPLES = Path(__file__).parents[2] / "examples/mmdet3d"
PLACE = np.float32([100, 200, 3])


@pytest.fixture
def host():
    cfg = Config.fromfile(EXAMPLES / "wolfmix_s3dis_pipeline.py")
    with DefaultScope.overwrite_default_scope("mmdet3d"):
        yield cfg


def room(number):
    """8 m across, far from the origin. The red channel repeats the label, which names the room."""
    labels = np.random.default_rng(number).integers(0, 3, 1500) + 3 * number
    xyz = np.random.default_rng(number).uniform(-4, 4, (1500, 3)) + PLACE + 50 * number
    return np.column_stack([xyz, labels, labels * 0, labels * 0]).astype(np.float32), labels


def s3dis(folder, pipeline, test_mode=False):
    infos = []
    for number in range(2):
        for values, name in zip(room(number), ("points", "mask"), strict=True):
            values.tofile(folder / f"{name}{number}.bin")
        infos.append(
            {
                "lidar_points": {"lidar_path": f"points{number}.bin"},
                "pts_semantic_mask_path": f"mask{number}.bin",
            }
        )
    (folder / "infos.pkl").write_bytes(pickle.dumps({"metainfo": {}, "data_list": infos}))
    prefixes = dict(pts="", pts_semantic_mask="")
    return DATASETS.build(
        dict(
            type="S3DISSegDataset",
            metainfo={"classes": ["ceiling", "floor", "wall", "beam", "column", "window"]},
            data_root=str(folder),
            ann_files="infos.pkl",
            data_prefix=prefixes,
            pipeline=pipeline,
            test_mode=test_mode,
            scene_idxs=np.arange(2),
        )
    )


def test_wolfmix_in_a_training_pipeline_keeps_labels_units_and_place(host, tmp_path):
    dataset, mixed = s3dis(tmp_path, host.train_pipeline), 0
    for _ in range(20):
        sample = dataset[0]
        points = sample["inputs"]["points"]
        labels = sample["data_samples"].gt_pts_seg.pts_semantic_mask
        assert torch.equal(points[:, 3].long(), labels) and len(points) == 1500
        assert 5 < (points[:, :3] - torch.from_numpy(PLACE)).norm(dim=1).max() < 15
        mixed += bool((labels > 2).any())
    assert 0 < mixed < 20


def test_a_corruption_in_a_test_pipeline_keeps_the_metrics_labels_aligned(host, tmp_path):
    dataset = s3dis(tmp_path, host.test_pipeline, test_mode=True)
    sample = dataset[0]
    labels = sample["data_samples"].eval_ann_info["pts_semantic_mask"]
    assert np.array_equal(sample["inputs"]["points"][:1500], room(0)[0])
    assert np.array_equal(labels, [*room(0)[1], *[-1] * 30])  # which its metrics skip


@pytest.mark.parametrize("kind", [DepthPoints, LiDARPoints])
@pytest.mark.parametrize(
    "name",
    ["scale", "jitter", "rotate", "dropout_global", "dropout_local", "add_global", "add_local"],
)
def test_every_corruption_works_on_its_point_classes(host, kind, name):
    points, labels = room(0)
    given = {
        "points": kind(points, 6, {"color": [3, 4, 5]}),
        "pts_semantic_mask": labels,
        "ignore_index": 13,
    }
    result = TRANSFORMS.build(dict(type="adaptpoint.Corrupt", name=name, severity=2))(given)
    known = result["pts_semantic_mask"] != 13
    assert type(result["points"]) is kind and known.all() == (not name.startswith("add"))
    assert np.array_equal(
        result["points"].color[:, 0].numpy()[known], result["pts_semantic_mask"][known]
    )
    assert 5 < np.linalg.norm(result["points"].coord.numpy() - PLACE, axis=1).max() < 9


@pytest.mark.parametrize(
    "module",
    [
        "mlp",
        pytest.param(
            "pointnet2",
            marks=[
                pytest.mark.gpu,
                pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
            ],
        ),
    ],
)
def test_its_modules_train_under_adaptpoint_resume_and_predict(module, tmp_path, capsys):
    config = EXAMPLES / f"adaptpoint_mmdet3d_{module}_synthetic.py"
    for epochs in (1, 2):
        run(
            "train",
            config,
            "--epochs",
            epochs,
            "--resume",
            "--clean-only",
            "--work-dir",
            tmp_path,
            *as_flags(TINY_DATA),
        )
    first, second = (
        torch.load(tmp_path / f"epoch_{n}.pth", weights_only=True)["state_dict"] for n in (1, 2)
    )
    wrapped = [key for key in first if ".wrapped." in key and key.endswith("conv.weight")]
    assert wrapped and not any(torch.equal(first[key], second[key]) for key in wrapped)
    np.save(tmp_path / "scan.npy", room(0)[0])
    run("predict", tmp_path / "epoch_2.pth", tmp_path / "scan.npy")
    assert "scan.npy: " in capsys.readouterr().out
