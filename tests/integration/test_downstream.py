"""The example package, and `score` on a module of one's own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from adaptpoint import apis
from adaptpoint.errors import InputError
from adaptpoint.models import ClassificationHead
from adaptpoint.models.layers import dense_stack
from helpers import TINY_DATA, as_flags, results_in, shapes, stored

EXAMPLE = Path(__file__).parents[2] / "examples/downstream"
COMMANDS = """
import json, sys
from adaptpoint.cli import main
sys.exit(max(main(command) for command in json.loads(sys.argv[1])))
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """One process in which the example is installed, by the entry point of its pyproject.toml."""
    folder = tmp_path_factory.mktemp("downstream")
    entry = '[project.entry-points."adaptpoint.plugins"]\nmyproject = "myproject"'
    assert entry in (EXAMPLE / "pyproject.toml").read_text()
    (metadata := folder / "myproject-0.1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: myproject\nVersion: 0.1\n")
    (metadata / "entry_points.txt").write_text("[adaptpoint.plugins]\nmyproject = myproject\n")
    np.save(folder / "scan.npy", shapes(1, 64)[0])
    tiny = as_flags(TINY_DATA | {"test_dataloader.dataset.per_class": 5})
    commands = [
        ["list"],
        ["train", "stretcher_deepsets_synthetic", "--epochs", "2", "--suite", "weather", *tiny],
        ["predict", "work_dirs/stretcher_deepsets_synthetic/epoch_2.pth", "scan.npy"],
        ["report", "work_dirs", "--out", "report"],
        [
            "train",
            str(EXAMPLE / "with_top_two.py"),
            "--epochs",
            "1",
            "--clean-only",
            *tiny,
            "method.imitator.width=8",
        ],
    ]
    paths = os.pathsep.join([str(folder), str(EXAMPLE), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, json.dumps(commands)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder / "work_dirs", done.stdout


@pytest.mark.slow
def test_a_plugins_method_backbone_and_corruption_train_and_score_by_name(extended):
    work_dirs, printed = extended
    run = work_dirs / "stretcher_deepsets_synthetic"
    assert list(results_in(run)["corruptions"]) == ["fog", "jitter"]
    first, last = (stored(run / f"epoch_{epoch}.pth")["state_dict"] for epoch in (1, 2))
    for key in ("method.stretcher.0.weight", "backbone.layers.1.linear.weight"):
        assert not torch.equal(first[key], last[key])
    assert " stretcher " in printed and "scan.npy: " in printed
    assert re.search(r"mOA \| +fog \| Jitter \|\n", printed)


@pytest.mark.slow
def test_a_plugins_metric_is_the_one_that_is_recorded(extended):
    run = extended[0] / "with_top_two"
    top_two = results_in(run)["other_metrics"]["top2_accuracy"]["clean"]
    assert top_two == pytest.approx(_top_two_of(run / "epoch_1.pth"))
    assert top_two > results_in(run)["clean"]


def _top_two_of(checkpoint):
    """The example's network written out, so that this process registers nothing."""
    model = torch.nn.Module()
    model.backbone, model.head = torch.nn.Module(), ClassificationHead(256, 10)
    model.backbone.layers = dense_stack([3, 64, 256])
    model.load_state_dict(stored(checkpoint)["state_dict"], strict=False)
    logits = model.eval().head(model.backbone.layers(shapes(50, 64)).amax(1))
    return (logits.topk(2).indices == torch.arange(50)[:, None] % 10).any(1).double().mean().item()


class CountsPoints(torch.nn.Module):
    """Says class 0 for clouds of at most 512 points, and otherwise class 1."""

    def __init__(self, classes=10, wrap=lambda logits: logits):
        super().__init__()
        self.classes, self.wrap = classes, wrap

    def forward(self, cloud):
        assert not self.training and cloud.shape[1] == 3
        answer = torch.eye(self.classes)[0 if cloud.shape[2] <= 512 else 1]
        return self.wrap(answer.expand(len(cloud), -1))


@pytest.mark.parametrize(("protocol", "with_added_points"), [("full", 1), ("crop", 0)])
def test_any_module_is_scored_in_one_call(protocol, with_added_points, tmp_path):
    model = CountsPoints()
    options = dict(channels_first=True, protocol=protocol, suite="add_local", batch_size=150)
    results = apis.score(model, "synthetic", name="mine", seed=3, out=tmp_path, **options)
    assert (results["clean"], results["config"], results["seed"]) == (0.1, "mine", 3)
    assert results == results_in(tmp_path) and model.training
    predicted = np.load(tmp_path / "predictions.npz")["predicted"]
    assert (predicted == [0, *[with_added_points] * 5]).all() and len(predicted) == 150


@pytest.mark.parametrize(
    "wrap", [lambda logits: (logits, "extra"), lambda logits: {"logits": logits}]
)
def test_logits_may_come_with_extras(wrap):
    model = CountsPoints(wrap=wrap)
    assert apis.score(model, "synthetic", channels_first=True, clean_only=True)["clean"] == 0.1


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (CountsPoints(40), r"shape \(32, 40\), but built-in shapes has 10 classes"),
        (CountsPoints(4), r"shape \(32, 4\)"),
        (CountsPoints(wrap=lambda logits: logits.argmax(1)), r"shape \(32,\)"),
        (CountsPoints(wrap=lambda logits: None), "must return logits"),
    ],
)
def test_a_module_that_does_not_fit_the_dataset_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        apis.score(model, "synthetic", channels_first=True, clean_only=True)


def test_help_and_list_need_no_torch_and_what_is_missing_names_its_install(tmp_path):
    program = """
import contextlib, importlib.abc, sys
from adaptpoint.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
main(["list"])
assert "torch" not in sys.modules and "mmengine" not in sys.modules

class WithoutDisplay(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name == "adaptpoint.apis":
            raise ImportError("libGL.so.1: cannot open shared object file")

sys.meta_path.insert(0, WithoutDisplay())
assert main(["predict", "a.pth", "a.xyz"]) == 1
del sys.meta_path[0]
sys.modules["spconv"] = None
sys.exit(main(["train", "plain_sparse_synthetic", "--work-dir", sys.argv[1]]))
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and "predict" in done.stdout
    display, extra = done.stderr.splitlines()
    assert "libGL" in display and display.endswith("opencv-python-headless")
    assert 'pip install ".[spconv]"' in extra
