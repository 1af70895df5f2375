import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from adaptpoint.visualization.tsne import tsne
from helpers import refusal, run, shapes, write_h5


def test_tsne_keeps_apart_clusters_that_two_principal_axes_would_mix():
    labels = torch.arange(120) % 8
    features = 4 * torch.eye(8)[labels] + 0.3 * torch.randn(120, 8)
    places = tsne(features, perplexity=10)
    nearest = torch.cdist(places, places).topk(10, largest=False).indices
    assert (labels[nearest] == labels[:, None]).all()


@pytest.mark.parametrize("features", [torch.ones(6, 4), torch.tensor([[0.0], [1.0]])])
def test_tsne_takes_equal_rows_and_few(features):
    assert tsne(features).isfinite().all()


@pytest.mark.slow
def test_each_corruption_has_a_panel_of_the_same_clouds(tmp_path, monkeypatch):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (drawn.append(a[0]), save(*a, **k)))
    write_h5(tmp_path / "ply_data_test0.h5", shapes(9, 1024), np.arange(9) % 3)
    flags = "--data-root", tmp_path, "--suite", "jitter,rotate", "--out", tmp_path / "map.png"
    run("show", "features", "modelnet40", *flags, "--count", 2, "--severity", 4)
    panels = drawn[0].axes
    assert [axes.get_title().split(":")[0] for axes in panels] == ["clean", "jitter 4", "rotate 4"]
    clean, _, rotated = (np.array(axes.collections[0].get_segments()) for axes in panels)
    assert clean.shape == (6, 2, 2)
    assert np.array_equal(rotated[:, 0], clean[:, 1])
    assert not np.array_equal(rotated[:, 1], clean[:, 1])
    assert (tmp_path / "map.png").stat().st_size > 10_000


def test_it_needs_a_checkpoint_and_a_severity_that_exists(capsys):
    show = "show", "features", "plain_pointnext_synthetic"
    assert "severity must lie between" in refusal(capsys, *show, "--severity", 6)
    assert "needs a checkpoint" in refusal(capsys, *show)
