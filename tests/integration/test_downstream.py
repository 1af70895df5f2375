import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from mmengine.runner import Runner

from adaptpoint import apis
from helpers import TINY_DATA, as_flags, run, tiny_config

EXAMPLE = Path(__file__).parents[2] / "examples/downstream"


def test_a_separate_package_extends_an_installed_config(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    options = TINY_DATA | {"model.imitator.width": 8}
    run(
        "train",
        EXAMPLE / "adaptpoint_deepsets_synthetic.py",
        "--epochs",
        1,
        "--work-dir",
        tmp_path,
        *as_flags(options),
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["other_metrics"]["top2_accuracy"]["clean"] >= results["clean"]
    assert (
        "task.backbone.layers.1.linear.weight"
        in torch.load(tmp_path / "epoch_1.pth", weights_only=True)["state_dict"]
    )


def test_mmengines_own_runner_builds_and_trains_our_parts(tmp_path):
    cfg = tiny_config("adaptpoint", tmp_path)
    cfg.default_hooks.checkpoint = None
    runner = Runner.from_cfg(cfg)
    before = runner.model.imitator.feature_extractor.stem.linear.weight.clone()
    runner.train()
    assert not torch.equal(before, runner.model.imitator.feature_extractor.stem.linear.weight)
    assert len(runner.test()["corruptions"]) == 7


class CountsPoints(torch.nn.Module):
    """Says class 0 for clouds of at most 512 points, and otherwise a class that none has."""

    def forward(self, cloud):
        assert not self.training and cloud.shape[1] == 3
        return torch.eye(11)[0 if cloud.shape[2] <= 512 else 10].expand(len(cloud), -1)


@pytest.mark.parametrize(("protocol", "with_added_points"), [("full", 0), ("crop", 0.1)])
def test_any_module_is_scored_in_one_call(protocol, with_added_points):
    model = CountsPoints()
    results = apis.score(model, "synthetic", channels_first=True, protocol=protocol, batch_size=150)
    assert (results["clean"], results["corruptions"]["add_local"]) == (0.1, [with_added_points] * 5)
    assert model.training


def test_help_and_import_need_no_torch_and_a_missing_extra_names_its_install():
    program = """
import contextlib, sys
from adaptpoint.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert "torch" not in sys.modules and "mmengine" not in sys.modules
sys.modules["spconv"] = None
sys.exit(main(["test", "plain_sparse_synthetic", sys.executable, "--work-dir", sys.argv[1]]))
"""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-c", program, folder], capture_output=True, text=True
        )
    assert done.returncode == 1 and "predict" in done.stdout
    assert (
        'pip install ".[spconv]"' in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    )
