import argparse
import errno
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.cli import main
from adaptpoint.errors import InputError, NonFiniteError
from adaptpoint.io.weights import read_weights
from adaptpoint.models import Classifier
from helpers import TINY_PLAIN, as_flags, refusal, stored, tiny_config

CLEAN = {"test_cfg.clean_only": True}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    apis.train(tiny_config("plain", folder, options=CLEAN))
    return folder / "epoch_1.pth"


def test_a_checkpoint_is_plain_data_that_describes_itself(checkpoint):
    meta = stored(checkpoint)["meta"]
    assert (meta["format_version"], meta["epoch"], meta["num_points"]) == (2, 1, 64)
    assert meta["dataset_meta"]["classes"][0] == "airplane"
    assert meta["model"]["data_preprocessor"]["train_transforms"][0]["type"] == "RandomScale"


class WritesMarker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return exec, (f"open({str(self.path)!r}, 'w')",)


@pytest.mark.parametrize(
    "trap",
    [
        "pickle",
        "legacy pickle",
        *(
            pytest.param(trap, marks=pytest.mark.slow)
            for trap in (
                "stored config",
                "model type",
                "scope",
                "name",
                "imports",
                "hook",
                "dataset",
            )
        ),
    ],
)
def test_no_command_runs_code_from_a_checkpoint(checkpoint, tmp_path, trap, monkeypatch):
    marker, content, path = tmp_path / "marker", stored(checkpoint), tmp_path / "run/epoch_1.pth"
    (tmp_path / "planted.py").write_text(f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    if "pickle" in trap:
        content["meta"]["extra"] = WritesMarker(marker)
    elif trap == "stored config":
        content["meta"] |= dict.fromkeys(("config", "cfg"), f"open({str(marker)!r}, 'w')")
    elif trap == "model type":
        content["meta"]["model"]["backbone"] = {
            "type": "builtins.open",
            "file": str(marker),
            "mode": "w",
        }
    elif trap == "scope":
        content["meta"]["model"]["backbone"]["_scope_"] = "planted"
    elif trap == "name":
        content["meta"] |= {"config_name": str(tmp_path / "planted.py"), "format_version": 1}
        del content["meta"]["settings"]
    elif trap == "imports":
        content["meta"]["settings"]["custom_imports"] = {"imports": ["planted"]}
    elif trap == "hook":
        content["meta"]["settings"]["custom_hooks"] = [{"type": "planted.Hook"}]
    else:
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(WritesMarker(marker)))
        unpickling = {"type": "BaseDataset", "ann_file": str(tmp_path / "a.pkl")}
        for loader in ("train_dataloader", "test_dataloader"):
            content["meta"]["settings"][loader]["dataset"] = unpickling
    path.parent.mkdir()
    torch.save(content, path, _use_new_zipfile_serialization=trap != "legacy pickle")
    np.save(tmp_path / "scan.npy", np.eye(3))
    name, flags = "plain_pointnext_synthetic", as_flags(TINY_PLAIN)
    scored = ["--clean-only", "--work-dir", path.parent, *flags]
    for command in (
        ["test", name, path, *scored],
        ["test", path, "--clean-only", "--work-dir", tmp_path / "scored"],
        ["train", name, "--resume", "--clean-only", "--work-dir", path.parent],
        ["train", name, "--epochs", 1, "--resume", *scored],
        [
            "train",
            name,
            "--epochs",
            1,
            "--finetune",
            path,
            "--clean-only",
            "--work-dir",
            tmp_path / "new",
            *flags,
        ],
        ["convert", name, path, tmp_path / "out.pth", *flags],
        ["predict", path, tmp_path / "scan.npy"],
        ["export", path, tmp_path / "out.onnx"],
        ["show", "saliency", name, path, "--count", 1, "--out", tmp_path / "a.png", *flags],
        ["attack", name, path, "--attacks", "knn", "--steps", 1, "--work-dir", tmp_path, *flags],
    ):
        assert main(list(map(str, command))) == 1 or "pickle" not in trap
        assert not marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-20000] + bytes(50) + data[-19950:], "damaged"),
        (lambda data: pickle.dumps({}), "not an adaptpoint checkpoint"),
    ],
)
def test_a_damaged_checkpoint_is_named(checkpoint, tmp_path, capsys, damage, message):
    (tmp_path / "bad.pth").write_bytes(damage(checkpoint.read_bytes()))
    line = refusal(capsys, "predict", tmp_path / "bad.pth", "scan.xyz")
    assert "bad.pth: " in line and message in line


def test_a_checkpoint_for_another_model_or_version_is_refused(checkpoint, tmp_path, capsys):
    line = refusal(
        capsys, "test", checkpoint, "--work-dir", tmp_path, *as_flags({"model.backbone.width": 8})
    )
    assert (
        "epoch_1.pth: is a checkpoint for another model: its backbone.stem.weight has shape" in line
    )
    assert "holds a PointNeXt, not the DGCNN" in refusal(
        capsys, "test", "plain_dgcnn_synthetic", checkpoint
    )
    content = stored(checkpoint)
    for change, message in (
        ({"format_version": 3}, "newer adaptpoint"),
        ({"training_set": {"name": "x", "classes": list("0123456789")}}, "other classes"),
    ):
        torch.save(content | {"meta": content["meta"] | change}, tmp_path / "other.pth")
        with pytest.raises(InputError, match=message):
            apis.test(tiny_config("plain", tmp_path), tmp_path / "other.pth")


def test_a_full_disk_leaves_the_previous_checkpoint_whole(tmp_path, monkeypatch):
    write = Path.write_bytes

    def until_full(path, data):
        if "epoch_2" in path.name:
            write(path, data[:1000])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(InputError, match=r"epoch_2\.pth: cannot be written: No space"):
        apis.train(
            tiny_config(
                "plain", tmp_path, 3, CLEAN | {"default_hooks.checkpoint.max_keep_ckpts": 1}
            )
        )
    assert [path.name for path in tmp_path.glob("*epoch*")] == ["epoch_1.pth"]
    assert stored(tmp_path / "epoch_1.pth")["meta"]["epoch"] == 1


def test_a_loss_that_is_not_finite_stops_the_run_at_the_last_good_checkpoint(tmp_path, monkeypatch):
    factors, loss = iter([1, 1, torch.nan]), Classifier.loss
    monkeypatch.setattr(Classifier, "loss", lambda self, batch: loss(self, batch) * next(factors))
    with pytest.raises(
        NonFiniteError, match=r"epoch 2: loss is nan.*last good checkpoint is .*epoch_1\.pth"
    ):
        apis.train(tiny_config("plain", tmp_path, 3, CLEAN))
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_1.pth"]


def test_a_new_run_keeps_another_runs_checkpoints_and_prunes_its_own(tmp_path):
    apis.train(tiny_config("plain", tmp_path, 2, CLEAN))
    earlier = {
        path.name: path.read_bytes()
        for path in (
            *tmp_path.glob("*.pth"),
            tmp_path / "results.json",
            tmp_path / "predictions.npz",
        )
    }
    apis.train(tiny_config("plain", tmp_path, 4, CLEAN, seed=1))
    assert {path.name: path.read_bytes() for path in tmp_path.glob("before_*/*")} == earlier
    assert sorted(path.name for path in tmp_path.glob("*.pth")) == [
        "epoch_2.pth",
        "epoch_3.pth",
        "epoch_4.pth",
    ]


@pytest.mark.parametrize("zipped", [True, False])
def test_published_weights_load_beside_objects_that_stay_inert(tmp_path, zipped):
    weights = {"module.a.weight": torch.ones(2)}
    extras = {"best": np.float64(0.9), "curve": np.arange(3), "args": argparse.Namespace(a=1)}
    torch.save(
        {"model": weights, **extras}, tmp_path / "a.t7", _use_new_zipfile_serialization=zipped
    )
    assert_close(read_weights(tmp_path / "a.t7"), weights)


def test_a_legacy_file_gives_every_kind_of_tensor_and_no_part_of_it_loads(tmp_path):
    shared, path = torch.arange(12.0).view(3, 4), tmp_path / "a.t7"
    weights = torch.nn.BatchNorm1d(2).state_dict(keep_vars=True) | {
        "turned": shared.T,
        "part": shared[1:, ::2],
        "empty": torch.zeros(0, 3),
        **{str(kind): shared.to(kind) for kind in (torch.half, torch.bfloat16, torch.bool)},
    }
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    assert_close(read_weights(path), dict(weights), rtol=0, atol=0)

    whole = path.read_bytes()
    for length in range(1, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.t7: is "):
            read_weights(path)


def test_convert_reports_keys_left_over_and_missing(tmp_path, capsys):
    torch.save(
        {"module.conv1.0.weight": torch.ones(64, 6, 1, 1), "module.extra.weight": torch.ones(1)},
        tmp_path / "a.t7",
    )
    line = refusal(
        capsys, "convert", "plain_gdanet_modelnet40", tmp_path / "a.t7", tmp_path / "out.pth"
    )
    assert "1 left over (module.extra.weight)" in line and "missing (backbone.local.0" in line
    assert not (tmp_path / "out.pth").exists()
