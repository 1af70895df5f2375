import sys
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from adaptpoint import apis
from adaptpoint.errors import InputError
from helpers import tiny_config


class StandInWandb:
    """As wandb does, it takes no value outside a run."""

    def __init__(self):
        self.runs, self.is_open = [], False
        self.config = SimpleNamespace(update=lambda *args, **options: None)
        self.run = SimpleNamespace(log_code=lambda name: None)

    def init(self, **options):
        assert not self.is_open
        self.runs.append([])
        self.is_open = True

    def log(self, values, commit):
        assert self.is_open
        self.runs[-1].append(values)

    def finish(self):
        self.is_open = False


def with_dashboards(folder):
    cfg = tiny_config("plain", folder, options={"test_cfg.suite": "jitter"})
    cfg.val_dataloader, cfg.val_cfg, cfg.val_evaluator = cfg.test_dataloader, {}, cfg.test_evaluator
    kinds = "LocalVisBackend", "TensorboardVisBackend", "WandbVisBackend"
    cfg.visualizer = dict(type="Visualizer", vis_backends=[dict(type=kind) for kind in kinds])
    return cfg


@pytest.mark.slow
def test_validation_and_final_scores_reach_both_in_each_seeds_own_run(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := StandInWandb())
    seeds = apis.train_seeds(with_dashboards(tmp_path), [0, 1])
    assert not wandb.is_open
    for seed, (results, logged) in enumerate(zip(seeds, wandb.runs, strict=True)):
        expected = {"accuracy": results["clean"], "test/accuracy": results["clean"]}
        expected |= {"test/mOA": results["mOA"], "test/jitter": results["mOA"]}
        last = {name: value for values in logged for name, value in values.items()}
        assert last.items() >= (expected | {"step": 1}).items()

        (folder,) = (tmp_path / f"seed{seed}").glob("*/vis_data")
        events = EventAccumulator(str(folder)).Reload()
        for name, score in expected.items():
            assert [(e.step, e.value) for e in events.Scalars(name)] == [(1, pytest.approx(score))]
        assert "test/" not in (folder / "scalars.json").read_text()


def test_a_missing_wandb_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        apis.train(with_dashboards(tmp_path))
