"""From a folder to predictions, an export, a report and pictures."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from adaptpoint import apis
from adaptpoint.cli import main
from adaptpoint.datasets import ScanFolder
from helpers import TINY_ADAPTPOINT, as_flags, refusal, run, shapes, stored, write_scans
from scan_forms import TEXTS, WRITERS

CLASSES = ["<b>a&b_$1<", "=1+1", "c$d$"]
POINTS = {"train_dataloader.dataset.num_points": 64, "test_dataloader.dataset.num_points": 64}
POINTS |= {"train_dataloader.sampler.min_clouds": 0}
SMALL = as_flags(POINTS | {"model.backbone.width": 8, "train_dataloader.batch_size": 4})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    root = write_scans(folder / "scans", "{label}/{n}.npy", 10, CLASSES, 300)
    run(
        "train",
        "plain_pointnext_folder",
        "--data-root",
        root,
        "--epochs",
        4,
        "--work-dir",
        folder,
        *SMALL,
    )
    return folder


def predicted(capsys, *arguments):
    capsys.readouterr()
    run("predict", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def test_predict_sees_what_scoring_saw(trained, capsys):
    names = json.loads((trained / "split.json").read_text())["test"]
    answers = predicted(
        capsys, trained / "epoch_4.pth", *(trained / "scans" / name for name in names)
    )
    logits = apis.PointCloudInferencer(trained / "epoch_4.pth").forward(
        ScanFolder(trained / "scans", "test", 64).clouds["points"]
    )
    assert [answer["label"] for answer in answers] == [CLASSES[n] for n in logits.argmax(1)]
    assert [answer["score"] for answer in answers] == pytest.approx(
        logits.softmax(1).amax(1).tolist()
    )


def test_an_embedding_is_what_the_head_reads(trained, capsys):
    arguments = trained / "epoch_4.pth", trained / "scans/=1+1"
    answers = predicted(capsys, *arguments, "--embedding")
    head = apis.PointCloudInferencer(arguments[0], "cpu").model.head
    logits = head(torch.tensor([answer["embedding"] for answer in answers]))
    for answer, order in zip(answers, logits.argsort(1, descending=True), strict=True):
        assert [ranked["label"] for ranked in answer["top_k"]] == [CLASSES[n] for n in order]
    assert len({tuple(answer["embedding"]) for answer in answers}) == 10
    assert "with --json" in refusal(capsys, "predict", *arguments, "--embedding")
    assert "only a part segmenter" in refusal(capsys, "predict", *arguments, "--out", "copies")


def test_units_place_order_columns_and_up_axis_change_nothing(trained, tmp_path, capsys):
    xyz = shapes(1, 500)[0].double().numpy()
    np.savetxt(tmp_path / "a.txt", np.hstack([xyz, xyz]))
    np.savetxt(
        tmp_path / "b.CSV", (np.random.default_rng(0).permutation(xyz) + 5e6) * 1000, delimiter=","
    )
    first, second = predicted(capsys, trained / "epoch_4.pth", tmp_path)
    np.save(tmp_path / "y_up.npy", xyz[:, [0, 2, 1]])
    (turned,) = predicted(capsys, trained / "epoch_4.pth", tmp_path / "y_up.npy", "--up-axis", "y")
    (wrong,) = predicted(capsys, trained / "epoch_4.pth", tmp_path / "y_up.npy")
    assert (
        first["score"]
        == pytest.approx(second["score"], abs=1e-4)
        == turned["score"]
        != wrong["score"]
    )


def test_one_scan_gets_one_answer_in_every_form(trained, tmp_path, capsys):
    for name, content in TEXTS.items():
        (tmp_path / name).write_bytes(content)
    for name, write in WRITERS.items():
        write(tmp_path / name)
    first, *others = predicted(capsys, trained / "epoch_4.pth", tmp_path)
    assert len(others) == len(TEXTS) + len(WRITERS) - 1
    for other in others:
        assert (other["label"], other["score"]) == (first["label"], pytest.approx(first["score"]))


def test_predict_says_how_many_rows_it_dropped(trained, tmp_path, capsys):
    WRITERS["a.pcd"](tmp_path / "a.pcd")
    run("predict", trained / "epoch_4.pth", tmp_path / "a.pcd")
    assert capsys.readouterr().out.endswith("z taken as up; NaN or infinite rows dropped: 1)\n")


def test_one_bad_file_is_named_and_the_rest_are_answered(trained, tmp_path, capsys):
    (tmp_path / "bad.ply").write_text("not a ply")
    capsys.readouterr()
    assert (
        main(
            [
                "predict",
                str(trained / "epoch_4.pth"),
                str(tmp_path / "bad.ply"),
                str(trained / "scans/=1+1"),
                "--json",
            ]
        )
        == 1
    )
    output = capsys.readouterr()
    assert len(json.loads(output.out)) == 10 and "bad.ply: " in output.err


def test_fine_tuning_keeps_the_backbone_and_takes_a_new_head(trained, tmp_path):
    root = write_scans(tmp_path / "scans", "{label}/{n}.npy", 3, "abcdef", seed=1)
    flags = [
        "--finetune",
        trained / "epoch_4.pth",
        "--data-root",
        root,
        "--epochs",
        1,
        "--clean-only",
        "--work-dir",
        tmp_path,
    ]
    run("train", "plain_pointnext_folder", *flags, *SMALL, "optim_wrapper.optimizer.lr=0")
    old, new = (
        stored(path)["state_dict"] for path in (trained / "epoch_4.pth", tmp_path / "epoch_1.pth")
    )
    assert (
        torch.equal(old["backbone.stem.weight"], new["backbone.stem.weight"])
        and len(new["head.output.bias"]) == 6
    )


def test_every_output_has_novelty_and_the_up_axis(trained, tmp_path, capsys):
    np.save(tmp_path / "=noise.npy", np.random.default_rng(0).normal(size=(300, 3)))
    arguments = [trained / "epoch_4.pth", tmp_path / "=noise.npy", trained / "scans/=1+1"]
    answers = predicted(capsys, *arguments, "--csv", tmp_path / "answers.csv")
    assert answers[0]["unknown"] is True and not all(answer["unknown"] for answer in answers)
    rows = csv.DictReader((tmp_path / "answers.csv").read_text("utf-8-sig").splitlines())
    for row, answer in zip(rows, answers, strict=True):
        assert row["label"] == answer["label"].replace("=", "'=")
        assert (float(row["novelty"]), row["up_axis"]) == (answer["novelty"], "z")
    run("predict", *arguments[:2], "--up-axis", "y")
    assert re.search(r"npy: unknown; .*\(novelty [\d.]+; y taken as up", capsys.readouterr().out)


def test_without_a_calibration_there_is_no_novelty(trained, tmp_path, capsys):
    checkpoint = stored(trained / "epoch_4.pth")
    del checkpoint["meta"]["calibration"]
    torch.save(checkpoint, tmp_path / "bare.pth")
    answer = predicted(capsys, tmp_path / "bare.pth", trained / "scans/=1+1")[0]
    assert answer["novelty"] is None and answer["unknown"] is None


def test_the_table_never_replaces_or_joins_the_inputs(trained, tmp_path, capsys):
    scan, link = tmp_path / "scans/a.csv", tmp_path / "link.csv"
    scan.parent.mkdir()
    np.savetxt(scan, shapes(1, 100)[0], delimiter=",")
    link.symlink_to(scan)
    before, checkpoint = scan.read_bytes(), trained / "epoch_4.pth"
    for given, table in (
        *((scan, scan), (scan, checkpoint)),
        *((scan.parent, link), (scan.parent, scan.with_name("new.csv"))),
    ):
        assert "elsewhere" in refusal(capsys, "predict", checkpoint, given, "--csv", table)
    assert scan.read_bytes() == before


@pytest.mark.slow
def test_the_predict_command_imports_little(trained):
    program = "from adaptpoint.cli import main; import sys; assert main() == 0; print(*sys.modules)"
    arguments = ["predict", trained / "epoch_4.pth", trained / "scans/=1+1/0.npy"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert not {"matplotlib", "h5py", "torch.distributed.fsdp"}.intersection(printed.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("plain_pointnext", "plain_pointnet2", "plain_dgcnn", "plain_pointnet"),
        *("robust_pointnext", "robust_pointlite"),
    ],
)
def test_an_export_agrees_with_pytorch_at_any_batch_and_size(trained, tmp_path, name):
    flags = ["--data-root", trained / "scans", "--work-dir", tmp_path, "--epochs", 1]
    options = as_flags(POINTS | {"train_dataloader.batch_size": 6})
    run("train", f"{name}_folder", *flags, "--clean-only", *options)
    run("export", tmp_path / "epoch_1.pth", tmp_path / "model.onnx")
    threads = onnxruntime.SessionOptions()
    threads.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", threads)
    inferencer = apis.PointCloudInferencer(tmp_path / "epoch_1.pth", "cpu")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == CLASSES
    for batch, size in ((1, 30), (3, 700), (2, 1024), (1, 50_000)):
        scans = shapes(batch, size) * 40 + 7
        expected = inferencer.forward(inferencer.sample(scans, "z").xyz)
        logits = session.run(None, {"points": scans.numpy()})[0]
        np.testing.assert_allclose(logits, expected, atol=1e-3)
    gappy = np.insert(scans.numpy(), [0, 9], np.nan, 1)
    np.testing.assert_array_equal(session.run(None, {"points": gappy})[0], logits)


def variant(trained, path, **changes):
    results = json.loads((trained / "results.json").read_text()) | changes
    path.write_text(json.dumps(results))
    return path


def test_a_report_averages_seeds_and_keeps_everything_else_apart(trained, tmp_path, capsys):
    changes = [
        dict(seed=0, clean=0.5),
        dict(seed=1, clean=0.7),
        dict(recipe="other"),
        dict(protocol="crop"),
        dict(suite_identity="other"),
    ]
    paths = [variant(trained, tmp_path / f"{n}.json", **own) for n, own in enumerate(changes)]
    capsys.readouterr()
    run("report", *paths, paths[0])
    text = capsys.readouterr().out
    assert (
        re.search(r"plain_pointnext_folder +\| +2 \| +60\.0 ± 14\.1", text)
        and "(variant 2)" in text
    )
    assert re.findall(r"generated suite, protocol (\w+)", text) == ["full", "crop", "full"]
    assert "not fractions" in refusal(
        capsys, "report", variant(trained, tmp_path / "bad.json", clean=93)
    )


def test_names_stay_text_in_every_form_of_a_report(trained, tmp_path):
    paths = [
        variant(trained, tmp_path / f"{n}.json", config=name)
        for n, name in enumerate(["<b>a&b_$1</b>", "=1+1"])
    ]
    run("report", *paths, "--baseline", paths[0], "--out", tmp_path)
    page, latex, markdown, table = (
        (tmp_path / f"report.{suffix}").read_text() for suffix in ("html", "tex", "md", "csv")
    )
    assert (
        "<b>a" not in page + markdown and "&lt;b&gt;a&amp;b_$1&lt;/b&gt;" in page and "<svg" in page
    )
    assert page.count("<th>&lt;b&gt;a&amp;b_$1&lt;</th>") == 4
    assert r"\textless{}b\textgreater{}a\&b\_\$1" in latex
    assert [row["method"] for row in csv.DictReader(table.splitlines())] == [
        "<b>a&b_$1</b>",
        "'=1+1",
    ]


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    cfg = apis.load_config(
        "adaptpoint_pointnext_syntheticparts",
        work_dir=folder,
        epochs=1,
        options=TINY_ADAPTPOINT | {"test_cfg.clean_only": True},
    )
    cfg.visualizer = dict(type="Visualizer", vis_backends=[dict(type="TensorboardVisBackend")])
    apis.train(cfg)
    return folder / "epoch_1.pth"


def test_imitated_clouds_reach_tensorboard(segmenter):
    events = EventAccumulator(str(next(segmenter.parent.glob("*/vis_data")))).Reload()
    assert events.Tags()["images"] == ["imitated"]


def test_every_point_of_a_scan_gets_a_part_in_its_order(segmenter, tmp_path, capsys):
    xyz, order = shapes(4, 900)[3].numpy(), np.random.default_rng(0).permutation(900)
    np.save(tmp_path / "a.npy", xyz)
    np.save(tmp_path / "b.npy", np.insert(xyz[order], 5, np.nan, 0))
    first, shuffled = predicted(capsys, segmenter, tmp_path, "--category", "chair")
    assert first["part_names"] == ["chair seat", "chair back", "chair leg"]
    assert np.array_equal(np.insert(np.array(first["parts"])[order], 5, -1), shuffled["parts"])
    assert (first["dropped_rows"], shuffled["dropped_rows"]) == (0, 1)
    assert "needs a category" in refusal(capsys, "predict", segmenter, tmp_path)


@pytest.mark.parametrize(
    "picture", ["inputs", "corruptions", "imitator", "rsmix", "parts", "saliency", "spread"]
)
def test_every_picture_is_drawn(picture, trained, segmenter, tmp_path):
    if picture == "saliency":
        arguments = [
            "plain_pointnext_folder",
            trained / "epoch_4.pth",
            "--data-root",
            trained / "scans",
            *SMALL,
        ]
    else:
        arguments = ["adaptpoint_pointnext_syntheticparts", segmenter, *as_flags(TINY_ADAPTPOINT)]
    run("show", picture, *arguments, "--count", 3, "--out", tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int)
    assert (np.ptp(pixels, axis=2) > 40).sum() > 200  # in colour, so neither text nor background
