import pytest
import torch

from adaptpoint.apis import pictures
from helpers import TINY_PLAIN, as_flags, refusal, run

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
