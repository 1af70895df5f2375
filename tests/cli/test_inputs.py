"""Size, intensity, colour and normals, from files to a network."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.datasets import ModelNet40, ScanFolder, corrupt_batch
from adaptpoint.errors import InputError
from adaptpoint.geometry.inputs import fitted_scales
from adaptpoint.transforms import RSMix, ScaleInputs
from helpers import as_flags, refusal, results_in, run, shapes, stored, write_h5

ALL = ("size", "intensity", "color", "normals")
HEADER = "x,y,z,intensity,red,green,blue,nx,ny,nz"
POINTS = {"train_dataloader.dataset.num_points": 64, "test_dataloader.dataset.num_points": 64}
POINTS |= {"train_dataloader.sampler.min_clouds": 0}
SMALL = as_flags(POINTS | {"model.backbone.width": 4})


def scan(seed, metres, gain=1):
    """A z-up ball whose intensity and colour follow its height, with outward normals."""
    normals = np.random.default_rng(seed).normal(size=(200, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    up = (normals[:, 2:] + 1) / 2
    return np.hstack([normals * metres + 50, up * gain, up, 1 - up, up / 2, normals])


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, delimiter=",", header=HEADER, comments="")
    return path


def write_balls(root, unit=1, gain=1, first=0):
    for n in range(5):
        write(root / f"small/{n}.csv", scan(first + n, (1 + n / 20) * unit, gain))
        write(root / f"large/{n}.csv", scan(first + n + 5, (4 + n / 5) * unit, gain))
    return root


def train(folder, *flags):
    data = ["--data-root", folder / "scans", "--work-dir", folder]
    run("train", "plain_pointnext_folder", *data, "--clean-only", *flags, *SMALL)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_balls(folder / "scans")
    train(folder, "--epochs", 1, "--inputs", *reversed(ALL))
    return folder


def network_input(root):
    clouds = ScanFolder(root, "train", 64, inputs=ALL).clouds
    return ScaleInputs(ALL, fitted_scales(clouds["points"], ALL))(clouds)["points"]


def test_each_point_keeps_its_own_values_and_normals_follow_the_up_axis(trained):
    clouds = ScanFolder(trained / "scans", "train", 64, inputs=ALL).clouds
    xyz, size, intensity, color, normals = clouds["points"].split([3, 1, 1, 3, 3], 2)
    assert clouds["directions"] == (8,)
    assert_close(normals, xyz, atol=0.3, rtol=0)
    assert_close(intensity, (normals[..., 1:2] + 1) / 2)
    assert_close(color[..., :1], intensity)
    assert size[clouds["label"] == 0].min() > 3.9 and size[clouds["label"] == 1].max() < 1.21


def test_the_units_of_length_and_of_intensity_do_not_matter(trained, tmp_path):
    other = write_balls(tmp_path, unit=1000, gain=65535)
    assert_close(network_input(other), network_input(trained / "scans"), atol=1e-3, rtol=0)


def test_strays_do_not_count_towards_size_but_scale_does(trained):
    inferencer = apis.PointCloudInferencer(trained / "epoch_1.pth", "cpu")
    xyz = torch.from_numpy(scan(0, 1)[:, :3])
    with_strays = torch.cat([xyz, torch.tensor([[0.0, 0, 0], [900, 50, 50]])])
    clean, stray, huge = (
        inferencer.sample(s[None], "z").size for s in (xyz, with_strays, xyz * 20)
    )
    assert_close(stray, clean)
    assert_close(huge, clean * 20)


def test_size_survives_mixing_and_added_points(trained):
    clouds = ScanFolder(trained / "scans", "train", 64, inputs="size").clouds
    step = ScaleInputs("size", fitted_scales(clouds["points"], ["size"]))
    sizes = step(clouds)["points"][:, :1, 3]
    assert sizes.mean().abs() < 1e-5 and sizes.std(correction=0) == pytest.approx(1, abs=1e-5)
    added = step(corrupt_batch(clouds, "add_global", 5))["points"][..., 3]
    assert added.shape[1] > 64 and (added == sizes).all()
    mixed = step(RSMix(probability=1)(clouds | {"label": torch.arange(len(sizes))}))
    shared = (sizes[mixed["mix_labels"], 0] * mixed["mix_weights"]).sum(1)
    assert_close(mixed["points"][..., 3].mean(1), shared)


def test_the_checkpoint_carries_its_inputs_to_scoring_and_predict(trained, tmp_path, capsys):
    checkpoint = trained / "epoch_1.pth"
    assert stored(checkpoint)["meta"]["model"]["backbone"]["in_channels"] == 11
    other = write_balls(tmp_path / "other", first=20)
    run("test", checkpoint, "--data-root", other, "--clean-only", "--work-dir", tmp_path)
    assert results_in(tmp_path)["samples"] == 10 and not results_in(tmp_path)["changes"]

    inferencer = apis.PointCloudInferencer(checkpoint, "cpu")
    name = json.loads((trained / "split.json").read_text())["test"][0]
    rows = np.loadtxt(trained / "scans" / name, delimiter=",", skiprows=1)
    as_scored = inferencer.forward(
        ScanFolder(trained / "scans", "test", 64, inputs=ALL).clouds["points"]
    )
    y_up = rows[:, [0, 2, 1, 3, 4, 5, 6, 7, 9, 8]]
    answers = inferencer([trained / "scans" / name, rows])["predictions"]
    answers += inferencer(y_up, up_axis="y")["predictions"]
    expected = as_scored[0].softmax(0).max().item()
    assert [answer["score"] for answer in answers] == pytest.approx([expected] * 3, abs=1e-5)
    assert "same inputs" in refusal(capsys, "test", checkpoint, "--inputs", "size")


def test_an_export_answers_as_predict_does(trained, tmp_path):
    run("export", trained / "epoch_1.pth", tmp_path / "model.onnx", "--float64")
    threads = onnxruntime.SessionOptions()
    threads.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", threads)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    assert columns == HEADER.split(",")
    # Survey coordinates on a coarse lattice, 8-bit colours, long normals, and rows with gaps.
    scans = np.stack([scan(30, 1), scan(31, 80)]) * [1, 1, 1, 1, 255, 255, 255, 3, 3, 3]
    scans[..., :3] = scans[..., :3].round(1) + 5e6
    scans[:, 0, 0] = scans[:, 1:50, 3] = np.nan
    logits, novelty, unknown = session.run(None, {"points": scans})
    answers = apis.PointCloudInferencer(trained / "epoch_1.pth", "cpu")(list(scans))["predictions"]
    scores = torch.from_numpy(logits).softmax(1).amax(1)
    assert scores.tolist() == pytest.approx([answer["score"] for answer in answers], abs=1e-4)
    assert novelty.tolist() == pytest.approx([answer["novelty"] for answer in answers], rel=1e-3)
    assert unknown.tolist() == [answer["unknown"] for answer in answers]


def test_size_alone_tells_balls_apart_and_a_huge_one_is_unknown(tmp_path):
    write_balls(tmp_path / "scans")
    train(tmp_path, "--epochs", 12, "--inputs", "size")
    scans = [scan(40, metres)[:, :3] for metres in (1.1, 4.4, 88)]
    small, large, huge = apis.PointCloudInferencer(tmp_path / "epoch_12.pth")(scans)["predictions"]
    assert (small["label"], large["label"], huge["unknown"]) == ("small", "large", True)


def test_a_scan_that_lacks_an_input_is_named(trained, tmp_path, capsys):
    np.savetxt(tmp_path / "bare.xyz", scan(0, 1)[:, :3])
    message = refusal(capsys, "predict", trained / "epoch_1.pth", tmp_path / "bare.xyz")
    assert "bare.xyz: has no field 'intensity'" in message
    (error,) = apis.PointCloudInferencer(trained / "epoch_1.pth")(scan(0, 1)[:, :4])["errors"]
    assert "needs the columns x, y, z, intensity, red" in error


def test_a_resumed_run_keeps_its_scales(trained, tmp_path):
    write_balls(tmp_path / "scans")
    (tmp_path / "epoch_1.pth").write_bytes((trained / "epoch_1.pth").read_bytes())
    train(tmp_path, "--epochs", 2, "--resume", "--inputs", *ALL)
    first, second = (stored(tmp_path / f"epoch_{n}.pth")["meta"]["model"] for n in (1, 2))
    assert first == second


def test_fine_tuning_starts_with_no_weight_on_new_inputs(tmp_path, capsys):
    for name in ("first", "second"):
        write_balls(tmp_path / name / "scans")
    train(tmp_path / "first", "--epochs", 1)
    flags = ["--epochs", 1, "--finetune", tmp_path / "first/epoch_1.pth", "--inputs", "size"]
    train(tmp_path / "second", *flags, "--cfg-options", "optim_wrapper.optimizer.lr=0")
    old, new = (
        stored(tmp_path / name / "epoch_1.pth")["state_dict"]["backbone.stem.weight"]
        for name in ("first", "second")
    )
    assert torch.equal(new, torch.nn.functional.pad(old, (0, 1)))
    flags += ["--data-root", tmp_path / "second/scans", "--work-dir", tmp_path, "--freeze-backbone"]
    assert "frozen" in refusal(capsys, "train", "plain_pointnext_folder", *flags, *SMALL)


def test_modelnet_gives_its_normals_from_either_release(tmp_path):
    xyz = shapes(2, 32)
    normals = torch.nn.functional.normalize(xyz.flip(2), dim=2)
    write_h5(tmp_path / "h5/ply_data_test0.h5", xyz, [0, 0], normal=normals)
    write_h5(tmp_path / "bare/ply_data_test0.h5", xyz, [0, 0])
    (tmp_path / "text/airplane").mkdir(parents=True)
    (tmp_path / "text/modelnet40_test.txt").write_text("airplane_0\nairplane_1\n")
    for n, rows in enumerate(torch.cat([xyz, normals], 2)):
        np.savetxt(tmp_path / f"text/airplane/airplane_{n}.txt", rows, delimiter=",")
    for release in ("h5", "text"):
        dataset = ModelNet40(tmp_path / release, "test", 16, inputs=["normals"])
        plain = ModelNet40(tmp_path / release, "test", 16).clouds["points"]
        assert_close(dataset.clouds["points"], torch.cat([plain, normals[:, :16]], 2))
        assert dataset.clouds["directions"] == (3,) and dataset.metainfo["inputs"] == ["normals"]
    with pytest.raises(InputError, match="has no 'normal' array"):
        ModelNet40(tmp_path / "bare", "test", 16, inputs=["normals"])
    with pytest.raises(InputError, match="has no size"):
        ModelNet40(tmp_path / "h5", "test", 16, inputs=["size"])
