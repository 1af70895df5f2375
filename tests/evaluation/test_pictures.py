import pytest
import torch

from adaptpoint.apis import pictures
from helpers import TINY_PLAIN, as_flags, refusal, run, write_scans

SHOW = ("plain_pointnext_synthetic", *as_flags(TINY_PLAIN))


def test_corruptions_are_the_suites_and_start_from_the_clean_cloud(tmp_path, monkeypatch, capsys):
    drawn, draw = [], pictures.draw_grid
    monkeypatch.setattr(pictures, "draw_grid", lambda rows: drawn.extend(rows) or draw(rows))
    run("show", "corruptions", *SHOW, "--suite", "shear,add_local", "--out", tmp_path / "a.png")
    assert [(name, len(panels)) for name, panels in drawn] == [("shear", 6), ("add_local", 6)]
    clean, added = (drawn[row][1][column] for row, column in ((0, 0), (1, 5)))
    assert clean.title.startswith("clean") and len(added.xyz) > len(clean.xyz) == 64
    assert "is no suite" in refusal(capsys, "show", "corruptions", *SHOW, "--suite", "fogg")
    assert "takes no suite" in refusal(capsys, "show", "inputs", *SHOW, "--suite", "jitter")


def test_heat_falls_off_around_a_salient_point():
    line, scores = torch.zeros(101, 3), torch.zeros(101)
    line[:, 0] = torch.linspace(-1, 1, 101)
    assert pictures._heat(line, scores).tolist() == [0] * 101
    scores[50], scores[0] = 1e-9, -1
    heat = pictures._heat(line, scores)
    assert heat[50] == 1 > heat[55] > heat[60] > 0.1 and heat[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_saliency_feeds_a_model_its_further_inputs(tmp_path):
    scans = write_scans(tmp_path / "scans", "{label}/{n}.npy")
    small = {f"{split}_dataloader.dataset.num_points": 64 for split in ("train", "test")}
    small |= {"model.backbone.width": 4, "train_dataloader.sampler.min_clouds": 8}
    flags = "--data-root", scans, "--work-dir", tmp_path, "--epochs", 1, "--clean-only"
    run("train", "plain_pointnext_folder", *flags, "--inputs", "size", *as_flags(small))
    run("show", "saliency", tmp_path / "epoch_1.pth", "--out", tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_size > 5000
