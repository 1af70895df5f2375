"""Several runs of one config: over seeds, or over folds."""

import copy
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from ..configuration import origin_of
from ..configuration.origin import default_work_dir, seed_of
from ..errors import require
from ..evaluation.results import Results
from .runs import train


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
