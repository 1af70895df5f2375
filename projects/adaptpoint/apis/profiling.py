"""The costs of a config's model, a checkpoint's, or any `nn.Module`."""

import copy
import math
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from torch import nn

from ..batch import Batch
from ..catalog import checkpoint_path
from ..configuration import origin_of
from ..configuration.overrides import dataset_settings, settle
from ..datasets import SyntheticShapes
from ..engine.data_defaults import fill_in_from_data
from ..engine.devices import default_device
from ..engine.restoring import Restored
from ..engine.subsets import fit_to_subset
from ..errors import InputError, blaming, require
from ..evaluation.profiling import Profile, measure_costs
from ..geometry.inputs import checked_inputs, width_of
from ..io.files import PathLike
from ..models import TaskModel
from ..models.foreign import ForeignModel, evaluating
from ..registry import MODELS
from .config import load_config

_USUAL_POINTS = 1024
_MOST_POINTS = 2**20  # in the batch


def profile(
    model: Config | PathLike | nn.Module,
    checkpoint: PathLike | None = None,
    *,
    points: int | None = None,
    batch_size: int = 1,
    device: str | None = None,
    channels: int = 3,
    channels_first: bool = False,
    segments: bool = False,
) -> Profile:
    """Measure what a model costs in testing, on built-in shapes.

    Args:
        model: A config from `load_config` or its name, a checkpoint or the name of shipped weights,
            or any module that `score` takes.
        checkpoint: After a config, a checkpoint whose settings it changes.
        points: In a cloud, before preprocessing. By default as in the test set, or else 1,024.
        batch_size: The clouds that latency and memory are measured on.
        device: By default a GPU if there is one. A module stays where it is.
        channels: The width of a point, for a module that is no task model of ours.
        channels_first: Whether such a module takes (B, channels, N).
        segments: Whether it also takes the (B,) categories.

    Returns:
        Among others `parameters`, one cloud's `multiply_adds` in the network's plain form, and the
        batch's `latency_ms` and `peak_memory_bytes`.
    """
    if isinstance(model, nn.Module):
        require(
            checkpoint is None and device is None, "a module is profiled as it is, and where it is"
        )
        name, usual = type(model).__name__, _USUAL_POINTS
        is_ours = isinstance(model, TaskModel)
        task: Any = model if is_ours else ForeignModel(model, segments, channels_first)
    else:
        name, cfg, task = _built(model, checkpoint)
        task.to(_checked_device(device))
        test_set: Any = next(dataset_settings(cfg, ["test_dataloader"]), {})
        usual = test_set.get("num_points") or _USUAL_POINTS
        channels = width_of(checked_inputs(test_set.get("inputs")))
    with evaluating(task), torch.random.fork_rng([]):
        data = _clouds(task, batch_size, usual if points is None else points, channels)
        return {"config": name, **measure_costs(task, data)}


def _built(source: Config | PathLike, checkpoint: PathLike | None) -> tuple[str, Config, Any]:
    if not isinstance(source, Config):
        path = checkpoint_path(source)
        if checkpoint is None and path.suffix in (".pth", ".pt"):
            return _built(load_config(None), path)
        source = load_config(source)
    if checkpoint is not None:
        restored = Restored(source, checkpoint_path(checkpoint))
        return restored.name or Path(checkpoint).stem, restored.cfg, restored.model
    cfg = copy.deepcopy(source)
    with blaming(cfg), DefaultScope.overwrite_default_scope("adaptpoint"):
        settle(cfg)
        fit_to_subset(cfg)
        fill_in_from_data(cfg)
        model = MODELS.build({**cfg.model, "data_preprocessor": cfg.get("data_preprocessor", {})})
    return origin_of(cfg).name, cfg, model


def _checked_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or default_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {name!r} cannot be used: {error}".splitlines()[0]) from None


def _clouds(model: TaskModel, count: int, points: int, channels: int) -> Batch:
    """Real surfaces, since searches and voxels cost otherwise on noise. Further channels are 1."""
    require(count > 0 and points > 0, "the batch size and the number of points must be positive")
    require(channels >= 3, f"channels counts xyz too, so it cannot be {channels}")
    require(
        count * points <= _MOST_POINTS,
        f"{count:,} clouds of {points:,} points are more than {_MOST_POINTS:,} points in all",
    )
    shapes = SyntheticShapes("test", math.ceil(min(count, 20) / 10), points).clouds["points"]
    xyz = shapes[torch.arange(count) % len(shapes)]

    def with_width(width: int) -> Batch:
        padded = nn.functional.pad(xyz, (0, width - 3), value=1)
        return {"points": padded, "label": torch.zeros(count, dtype=torch.long)}

    # A dataset of the user's own may have channels that its config does not tell of.
    fed = next(model.data_preprocessor.test_batches(with_width(channels)))["points"].shape[2]
    wanted = getattr(getattr(model, "backbone", None), "in_channels", fed)
    return with_width(channels + max(wanted - fed, 0))
