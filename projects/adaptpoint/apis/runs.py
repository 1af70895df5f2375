"""Training and scoring."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.config import Config

from ..catalog import checkpoint_path
from ..configuration.origin import file_stem
from ..datasets import GeneratedSuite
from ..datasets.suite_kinds import DEFAULT_SUITE, suite_kind
from ..engine import AdaptPointRunner
from ..engine.checkpoint_format import read_checkpoint
from ..engine.dashboards import kept_open
from ..engine.launching import join_job
from ..engine.reconciling import for_scoring
from ..engine.scoring_loop import build_test_set
from ..engine.work_folder import (
    LATER_SCORES,
    FolderInUseError,
    holds_finished_run,
    locked,
    unused_path,
)
from ..errors import blaming
from ..evaluation.results import Results
from ..io.files import PathLike
from .config import load_config


def train(cfg: Config) -> Results:
    """Train, then score the last checkpoint. All input is checked before the first step.

    Args:
        cfg: From `load_config`. With `resume`, the settings are the latest checkpoint's.

    Returns:
        What the work folder's `results.json` then holds.
    """
    _join_job(cfg)
    with locked(cfg.work_dir):
        runner = AdaptPointRunner.from_cfg(cfg)
        with kept_open(runner.visualizer):
            runner.train()
        return runner.test()


def test(cfg: Config | PathLike, checkpoint: PathLike | None = None, **overrides: Any) -> Results:
    """Score a checkpoint under its own settings: `test(checkpoint)` or `test(cfg, checkpoint)`.

    Args:
        cfg: From `load_config`. Whatever it changes is recorded in the results.
        checkpoint: A file, or the name of shipped weights.
        **overrides: Without `cfg`, the keywords of `load_config`.

    Returns:
        What `results.json` then holds. That is in the work folder, or under `scores/` there if
        the folder is a run's.
    """
    if not isinstance(cfg, Config):
        return test(load_config(cfg if checkpoint else None, **overrides), checkpoint or cfg)
    if checkpoint is None or overrides:
        raise TypeError(
            "test(cfg, checkpoint) takes a checkpoint, and its overrides in load_config"
        )
    path = checkpoint_path(checkpoint)
    cfg = for_scoring(cfg, read_checkpoint(path)["meta"], path)
    _join_job(cfg)
    with ExitStack() as locks:
        try:
            locks.enter_context(locked(cfg.work_dir))
            is_a_runs = holds_finished_run(cfg.work_dir)
        except FolderInUseError:
            is_a_runs = True
        apart = [is_a_runs and unused_path(Path(cfg.work_dir, LATER_SCORES, file_stem(path.stem)))]
        dist.broadcast_object_list(apart)
        if apart[0]:
            cfg.work_dir = str(apart[0])
            locks.enter_context(locked(cfg.work_dir))
        return AdaptPointRunner.from_cfg(cfg).test()


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, where it is imported


def write_suite(cfg: Config, folder: PathLike, seed: int = 0, suite: str = DEFAULT_SUITE) -> None:
    """Corrupt a config's test set, into the layout of an official suite.

    Args:
        cfg: From `load_config`.
        folder: Gets the files. It must not hold another suite.
        seed: Of the corruptions. 0 gives the suite that scoring generates by itself.
        suite: A registered suite's name, or those of corruptions with commas between them.
    """
    with blaming(cfg):
        dataset = build_test_set(cfg.test_dataloader.dataset)
    GeneratedSuite(dataset, seed, suite_kind(suite)).write(folder)


def _join_job(cfg: Config) -> None:
    join_job(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}))
