import shutil

import numpy as np
import pytest

from adaptpoint import apis
from adaptpoint.evaluation.curves import curves_in
from helpers import tiny_config


def curves(folder):
    return curves_in(dict(np.load(folder / "predictions.npz")))


def test_curves_survive_resuming_and_reach_the_page(tmp_path, capsys):
    def train(folder, **options):
        options |= {"test_cfg.clean_only": True, "train_cfg.val_interval": 1}
        cfg = tiny_config("plain", tmp_path / folder, 3, options)
        cfg.update(val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator, val_cfg={})
        return apis.train(cfg)

    results, whole = train("whole"), curves(tmp_path / "whole")
    printed = capsys.readouterr().out
    assert list(whole["training loss"]) == list(whole["validation accuracy"]) == [1, 2, 3]
    assert f"Epoch 2/3  loss {whole['training loss'][2]:.3f}" in printed
    assert whole["validation accuracy"][3] == pytest.approx(results["clean"])

    (tmp_path / "resumed").mkdir()
    shutil.copy(tmp_path / "whole/epoch_2.pth", tmp_path / "resumed")
    train("resumed", resume=True)
    assert curves(tmp_path / "resumed")["training loss"] == whole["training loss"]
    apis.report([tmp_path / "whole"], tmp_path)
    assert "validation accuracy (%)" in (tmp_path / "report.html").read_text(encoding="utf-8")
