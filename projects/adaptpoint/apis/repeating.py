"""Several runs: over configs, seeds or folds."""

import copy
from collections.abc import Sequence
from pathlib import Path

from mmengine import dist
from mmengine.config import Config

from ..configuration import origin_of
from ..configuration.origin import default_work_dir, file_stem, seed_of
from ..configuration.overrides import FOLDER_TYPES, dataset_settings
from ..engine.work_folder import epoch_checkpoints
from ..errors import require
from ..evaluation import format_results, pooled
from ..evaluation.results import Results
from ..progress import tell
from .runs import train


def in_own_folders(configs: Sequence[Config]) -> list[Config]:
    """Copies of the configs. A work folder that several share gets `<config>/` for each."""
    separate = copy.deepcopy(list(configs))
    names = [file_stem(origin_of(cfg).name) for cfg in configs]
    for cfg, name in zip(separate, names, strict=True):
        require(names.count(name) == 1, f"two of the configs are called {name}; rename one")
        if sum(other.work_dir == cfg.work_dir for other in configs) > 1:
            cfg.work_dir = str(Path(cfg.work_dir, name))
    return separate


def train_seeds(cfg: Config, seeds: Sequence[int]) -> list[Results]:
    """Train and score once for each seed, in turn.

    Args:
        cfg: From `load_config`. A work folder that it was given gets `seed<S>/` for each run.
        seeds: Different ones.
    """
    require(len(set(seeds)) == len(seeds), "the seeds must differ")
    require(all(0 <= seed < 2**32 for seed in seeds), "seeds must lie between 0 and 2^32 - 1")
    name, results = origin_of(cfg).name, []
    has_usual_folder = cfg.work_dir == default_work_dir(name, seed_of(cfg))
    for seed in seeds:
        run = copy.deepcopy(cfg)
        folder = (
            default_work_dir(name, seed) if has_usual_folder else Path(cfg.work_dir, f"seed{seed}")
        )
        run.merge_from_dict({"randomness.seed": seed, "work_dir": str(folder)})
        results.append(train(run))
    return results


def cross_validate(cfg: Config, folds: int) -> Results:
    """Train once for each fold of a folder of scans, so that every scan is scored once.

    Args:
        cfg: From `load_config`, on a folder. Its work folder gets `fold<k>/` for each run.
        folds: Their number. They take the place of any train, val and test folders.

    Returns:
        The scores of all folds together, which the work folder's `results.json` then holds.
    """
    require(folds > 1, f"cross-validation needs two or more folds, not {folds}")
    require(
        all(dataset.get("type") in FOLDER_TYPES for dataset in dataset_settings(cfg)),
        f"{cfg.filename}: only a folder of scans can be cross-validated",
    )
    work_dir = cfg.work_dir
    if work_dir == default_work_dir(origin_of(cfg).name, seed_of(cfg)):
        work_dir += f"_{folds}folds"
    require(
        not epoch_checkpoints(work_dir),
        f"{work_dir}: holds a run, whose results would be replaced; choose another --work-dir",
    )
    folders = [Path(work_dir, f"fold{fold + 1}") for fold in range(folds)]
    for fold, folder in enumerate(folders):
        run = copy.deepcopy(cfg)
        run.work_dir = str(folder)
        for dataset in dataset_settings(run):
            dataset["fold"] = (fold, folds)
        train(run)
    results = [pooled(folders, work_dir) if dist.is_main_process() else {}]
    dist.broadcast_object_list(results)
    tell("", f"All {folds} folds together:", *format_results(results[0]).splitlines())
    return results[0]
