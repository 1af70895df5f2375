"""From a folder of part-labelled scans to labelled copies and an export."""

import json

import laspy
import numpy as np
import onnxruntime
import pytest
import torch
import trimesh

from adaptpoint import apis
from adaptpoint.apis.part_scoring import likeliest_parts, spread
from adaptpoint.io.scans import read_scan
from helpers import as_flags, refusal, results_in, run
from labelled_scans import CODES, WORDS, labelled_shapes, write_chairs, write_scan

POINTS = {"train_dataloader.dataset.num_points": 64, "test_dataloader.dataset.num_points": 64}
SMALL = {"model.backbone.width": 4, "model.backbone.stages": 2, "model.head.min_width": 16}
((XYZ, PARTS),) = labelled_shapes(1, 700, seed=9)


def train(root, *flags, name="plain_pointnext", options=SMALL, clouds=8):
    options = POINTS | options | {"train_dataloader.sampler.min_clouds": clouds}
    places = "--data-root", root, "--work-dir", root.parent / "run"
    run("train", f"{name}_folderparts", *places, "--epochs", 1, *flags, *as_flags(options))
    return root.parent / "run/epoch_1.pth"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    root = write_chairs(tmp_path_factory.mktemp("parts") / "scans", count=10)
    flags = "--parts", "5=seat", "2=back", "9=leg", "--val-share", 0.1, "--clean-only"
    return train(root, *flags, options=SMALL | {"optim_wrapper.optimizer.lr": 0.02}, clouds=320)


@pytest.fixture(scope="module")
def of_two_categories(tmp_path_factory):
    root = write_chairs(tmp_path_factory.mktemp("words") / "scans", "chair/{n}.csv", 5, WORDS)
    write_chairs(root, "bottle/{n}.csv", 5, np.array(["=body", "neck, top"]), kind="bottle")
    for path in (root / "bottle").iterdir():
        path.write_text(path.read_text().replace("neck, top", '"neck, top"'))
    return train(root, "--clean-only", "--inputs", "size")


def predicted(capsys, *arguments):
    capsys.readouterr()
    run("predict", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def test_a_las_copy_has_the_users_codes_and_all_else_intact(checkpoint, tmp_path, capsys):
    source = write_scan(tmp_path / "new/day1/a.laz", np.vstack([XYZ, [80, 80, 80]]))
    before = source.read_bytes()
    (answer,) = predicted(capsys, checkpoint, tmp_path / "new", "--out", tmp_path / "out")
    old, new = laspy.read(source), laspy.read(tmp_path / "out/day1/a.laz")
    assert (answer["part_names"], answer["set_aside"]) == (["seat", "back", "leg"], 1)
    assert np.array_equal(new.classification, CODES[answer["parts"]]) and min(answer["parts"]) >= 0
    assert (new.classification[:-1] == CODES[PARTS]).mean() > 0.8
    new.classification = old.classification
    assert new.points.array.tobytes() == old.points.array.tobytes()
    assert source.read_bytes() == before


def test_results_have_each_parts_iou_and_another_folder_is_scored(checkpoint, tmp_path, capsys):
    per_part = results_in(checkpoint.parent)["clean_details"]["per_part"]
    assert list(per_part) == ["seat", "back", "leg"] and per_part["back"]["IoU"] > 0.5
    assert sum(scores["points"] for scores in per_part.values()) == 2 * 64
    assert list(checkpoint.parent.glob("best_instance_mIoU_*.pth"))
    flags = "--data-root", write_chairs(tmp_path / "other", seed=1), "--work-dir", tmp_path
    run("test", checkpoint, *flags, "--clean-only")
    assert results_in(tmp_path)["samples"] == 4 and "\nleg " in capsys.readouterr().out
    write_scan(tmp_path / "other/a.las", XYZ, PARTS + 5)
    assert "a.las: has the unknown label 6" in refusal(capsys, "test", checkpoint, *flags)
    run("test", checkpoint, *flags, "--clean-only", "--ignore-labels", 6, 7)
    assert "test_dataloader.dataset.ignore_labels" in results_in(tmp_path)["changes"]
    (tmp_path / "other/a.las").write_bytes((checkpoint.parents[1] / "scans/0.las").read_bytes())
    assert "the same points as a cloud" in refusal(capsys, "test", checkpoint, *flags)


def test_every_format_gets_a_label_for_every_row(checkpoint, tmp_path, capsys):
    xyz = np.insert(XYZ, 3, np.nan, 0)
    for suffix in ("ply", "pcd", "csv", "npz"):
        write_scan(tmp_path / f"in/a.{suffix}", xyz, np.arange(len(xyz)), "id")
    np.save(tmp_path / "in/named.npy", np.rec.fromarrays([*xyz.T, range(701)], names="x,y,z,id"))
    np.save(tmp_path / "in/plain.npy", xyz)
    flags = "--out", tmp_path / "out", "--label-field", "guess"
    *named, plain = predicted(capsys, checkpoint, tmp_path / "in", *flags)
    codes = np.array([*CODES, -1])[plain["parts"]]
    np.testing.assert_array_equal(np.load(plain["out"]), np.column_stack([xyz, codes]))
    assert codes[3] == -1 and len(named) == 5
    for answer in named:
        fields = read_scan(answer["out"], fields=["guess", "id"]).fields
        assert np.array_equal(fields["guess"], codes[fields["id"].astype(int)])


def test_a_ply_mesh_keeps_its_faces_and_has_its_vertices_labelled(checkpoint, tmp_path, capsys):
    box = trimesh.creation.box()
    for name in ("box.ply", "box.stl"):
        box.export(tmp_path / name)
    answers = apis.PointCloudInferencer(checkpoint)(
        [tmp_path / "box.stl", tmp_path / "box.ply"], out=tmp_path / "out"
    )
    assert "box.stl: cannot take labels" in answers["errors"][0]
    copy = trimesh.load(answers["predictions"][1]["out"], process=False)
    assert np.array_equal(copy.faces, box.faces)
    assert np.isin(copy.metadata["_ply_raw"]["vertex"]["data"]["classification"], CODES).all()


def test_no_file_is_lost_to_a_copy(checkpoint, tmp_path, capsys):
    scan, twin = (write_scan(tmp_path / f"{name}/a.las", XYZ) for name in ("in", "labelled"))
    (tmp_path / "link").symlink_to(scan.parent)
    before = scan.read_bytes()
    for inputs, out, message in (
        ([scan, "--overwrite"], scan.parent, "never written over"),
        ([scan, "--overwrite"], tmp_path / "link", "never written over"),
        ([scan.parent], scan.parent / "out", "within the scans"),
        ([scan, twin], tmp_path / "out", "would both be written"),
        ([scan], twin.parent, "exists; choose another --out, or add --overwrite"),
        ([scan], twin, "is a file"),
    ):
        assert message in refusal(capsys, "predict", checkpoint, *inputs, "--out", out)
    assert scan.read_bytes() == twin.read_bytes() == before and not (tmp_path / "out").exists()
    run("predict", checkpoint, scan, "--out", twin.parent, "--overwrite")
    assert "seat (5): " in capsys.readouterr().out and twin.read_bytes() != before


def test_words_are_written_as_words_within_their_category(of_two_categories, tmp_path, capsys):
    for suffix in ("csv", "npz", "ply"):
        write_scan(tmp_path / f"in/a.{suffix}", XYZ)
    arguments = of_two_categories, tmp_path / "in", "--out", tmp_path / "out"
    assert "one of: bottle, chair, not 'x'" in refusal(
        capsys, "predict", *arguments, "--category", "x"
    )
    answers = predicted(capsys, *arguments, "--category", "Bottle")
    assert answers[0]["part_names"] == ["bottle =body", "bottle neck, top"]
    spellings = ["'=body", "neck, top"], ["=body", "neck, top"], [0, 1]
    for answer, labels in zip(answers, spellings, strict=True):
        written = read_scan(answer["out"], fields=["label"]).fields["label"]
        assert np.array_equal(written, np.array(labels)[answer["parts"]])


def test_scores_spread_from_the_nearest_points_at_any_distance_from_the_origin():
    sampled = torch.tensor([[0, 0, 0], [1, 0, 0], [9, 0, 0], [0, 9, 0]]).double() / 1000 + 4e6
    scores, between = torch.eye(4), sampled[:2].mean(0, keepdim=True)
    torch.testing.assert_close(spread(scores, sampled, sampled), scores, atol=1e-5, rtol=0)
    assert spread(scores, sampled, between)[0, :2].tolist() == pytest.approx([0.5] * 2, abs=0.01)
    far = torch.tensor([[1e200, 4e6, 0]], dtype=torch.float64)
    assert spread(scores, sampled, far).sum() == pytest.approx(1)
    assert likeliest_parts(scores, sampled, sampled.repeat(70_000, 1)).equal(
        torch.arange(4).repeat(70_000)
    )


def assert_export_agrees(checkpoint, folder, categories=(None,), sizes=(30, 5000)):
    apis.export(checkpoint, folder / "model.onnx", float64=True)
    threads = onnxruntime.SessionOptions()
    threads.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", threads)
    inferencer = apis.PointCloudInferencer(checkpoint, "cpu")
    for size in sizes:
        scans = np.stack([xyz + 5e6 for xyz, _ in labelled_shapes(len(categories), size, seed=3)])
        scans[:, 4] = np.nan
        further = {"category": np.arange(len(categories))} if categories[0] else {}
        parts, scores = session.run(None, {"points": scans, **further})
        for row, category in enumerate(categories):
            (answer,) = inferencer(scans[row], category=category)["predictions"]
            assert (parts[row] == answer["parts"]).mean() > 0.99 and parts[row, 4] == -1
            sums = scores[row, :, : len(answer["part_names"])].sum(1)
            np.testing.assert_allclose(sums, np.arange(size) != 4, atol=1e-4)
    return session.get_modelmeta().custom_metadata_map


@pytest.mark.slow
def test_an_export_labels_scans_of_any_size_as_predict_does(
    checkpoint, of_two_categories, tmp_path
):
    metadata = assert_export_agrees(checkpoint, tmp_path, sizes=(30, 30_000))
    assert json.loads(metadata["part_labels"]) == [CODES.tolist()]
    metadata = assert_export_agrees(of_two_categories, tmp_path, ("bottle", "chair"))
    assert list(map(len, json.loads(metadata["part_names"]))) == [2, 3]


@pytest.mark.slow
def test_the_robust_recipe_trains_on_a_folder_and_exports(tmp_path):
    root = write_chairs(tmp_path / "scans")
    checkpoint = train(root, "--clean-only", name="robust_pointlite", options={})
    assert_export_agrees(checkpoint, tmp_path)


@pytest.mark.slow
def test_folds_pool_each_parts_points_and_a_headerless_folder_predicts(tmp_path):
    root = write_chairs(tmp_path / "scans", "{n}.xyz", 4)
    train(root, "--folds", 2, "--columns", "x,y,z,label", name="wolfmix_pointnext")
    results = results_in(tmp_path / "run")
    assert sum(part["points"] for part in results["clean_details"]["per_part"].values()) == 4 * 64
    assert len(results["corruptions"]) == 7
    scan = write_scan(tmp_path / "a.xyz", XYZ)
    run("predict", tmp_path / "run/fold1/epoch_1.pth", scan, "--out", tmp_path / "out")
    assert np.isin(np.loadtxt(tmp_path / "out/a.xyz")[:, 3], CODES).all()
