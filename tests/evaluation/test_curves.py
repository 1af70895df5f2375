import re
import shutil

import numpy as np
import pytest

from adaptpoint import apis
from adaptpoint.engine import AdaptPointRunner
from adaptpoint.evaluation.curves import curves_in, recorded_curves
from helpers import tiny_config


def curves(folder):
    return curves_in(dict(np.load(folder / "predictions.npz")))


def test_curves_survive_resuming_and_reach_the_page(tmp_path, capsys):
    def train(folder, **options):
        options |= {"test_cfg.clean_only": True, "train_cfg.val_interval": 1}
        cfg = tiny_config("plain", tmp_path / folder, 3, options)
        cfg.update(val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator, val_cfg={})
        apis.train(cfg)

    train("whole")
    whole, printed = curves(tmp_path / "whole"), capsys.readouterr().out
    assert list(whole["training loss"]) == list(whole["validation accuracy"]) == [1, 2, 3]
    assert f"Epoch 2/3  loss {whole['training loss'][2]:.3f}" in printed
    validated = [f"{score:.1%}" for score in whole["validation accuracy"].values()]
    assert re.findall(r"validation accuracy (\S+)", printed) == validated

    (tmp_path / "resumed").mkdir()
    shutil.copy(tmp_path / "whole/epoch_2.pth", tmp_path / "resumed")
    train("resumed", resume=True)
    assert curves(tmp_path / "resumed")["training loss"] == whole["training loss"]
    apis.report([tmp_path / "whole"], tmp_path)
    assert "validation accuracy (%)" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("damaged", [None, [1], {"loss": [1]}, {"loss": {1: "a"}}])
def test_a_checkpoints_damaged_curves_are_left_out(damaged):
    assert recorded_curves({"curves": damaged}) == {}


@pytest.mark.parametrize(
    ("metric", "shown"), [("instance_mIoU", "1.2%"), ("chamfer_distance", "0.0123")]
)
def test_only_a_share_is_shown_in_percent(metric, shown, tmp_path, capsys, monkeypatch):
    options = {"test_cfg.clean_only": True, "train_cfg.val_interval": 1}
    cfg = tiny_config("plain", tmp_path, 1, options)
    cfg.update(val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator, val_cfg={})
    runner = AdaptPointRunner.from_cfg(cfg)
    monkeypatch.setattr(runner.val_loop.evaluator, "evaluate", lambda _: {metric: 0.0123})
    runner.train()
    assert f"validation {metric.replace('_', ' ')} {shown}\n" in capsys.readouterr().out
