"""Training and scoring from a config."""

import copy

from mmengine.config import Config

from ..datasets import GeneratedSuite
from ..engine import AdaptPointRunner
from ..errors import blaming
from ..evaluation.results import Results
from ..io.files import PathLike, existing_file
from ..registry import DATASETS


def train(cfg: Config) -> Results:
    """Train, then score the last checkpoint. All input is checked before the first step."""
    with blaming(cfg):
        runner = AdaptPointRunner.from_cfg(cfg)
        runner.check_classes(runner.train_dataloader.dataset.metainfo)
        _prepare_scoring(runner)
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)  # type: ignore[arg-type]
    runner.train()
    return runner.test()


def test(cfg: Config, checkpoint: PathLike) -> Results:
    """Score a checkpoint, and write `results.json` into the work folder."""
    cfg = copy.deepcopy(cfg)
    cfg.resume, cfg.load_from = False, str(existing_file(checkpoint))
    with blaming(cfg):
        runner = AdaptPointRunner.from_cfg(cfg)
        runner.load_or_resume()
        _prepare_scoring(runner)
    return runner.test()


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, where it is imported


def write_suite(cfg: Config, folder: PathLike, seed: int = 0) -> None:
    """Corrupt the config's test set, into the layout of the official suites."""
    with blaming(cfg):
        dataset = DATASETS.build(cfg.test_dataloader.dataset)
    GeneratedSuite(dataset, seed).write(folder)


def _prepare_scoring(runner: AdaptPointRunner) -> None:
    runner.check_classes(runner.test_dataloader.dataset.metainfo)
    runner.check_unseen(runner.test_dataloader.dataset.metainfo)
    if hasattr(runner.test_loop, "rehearse"):
        runner.test_loop.rehearse()
