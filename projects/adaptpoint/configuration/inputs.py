"""Fits a config's model to the `inputs` of its datasets."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.config import Config

from ..errors import require
from ..geometry.inputs import checked_inputs, fitted_scales, width_of
from ..registry import DATASETS
from .settings import differing, flatten

_STEP = "ScaleInputs"


def fit_to_inputs(cfg: Config, training: Sequence[Any], others: Sequence[Any]) -> None:
    """Widen the backbone, and start the front end with the training set's scales, once.

    Args:
        cfg: Changed in place.
        training: The settings of its training datasets.
        others: Those of its other datasets.
    """
    front_end = list((cfg.get("data_preprocessor") or {}).get("front_end") or ())
    steps = [step for step in front_end if isinstance(step, dict) and step.get("type") == _STEP]
    found = {checked_inputs(part.get("inputs")) for part in (*steps, *training, *others)}
    require(
        len(found) <= 1,
        f"{cfg.filename}: the model and its datasets must have the same inputs, not "
        + " and ".join(f"[{', '.join(inputs)}]" for inputs in sorted(found)),
    )
    inputs = found.pop() if found else ()
    if steps or not inputs:
        return
    require(training, f"{cfg.filename}: the model was not trained with {', '.join(inputs)}")
    points = torch.cat([DATASETS.build(dataset).clouds["points"] for dataset in training])
    step = {"type": _STEP, "inputs": list(inputs), "scales": fitted_scales(points, inputs)}
    before = flatten(cfg)
    cfg.merge_from_dict({"data_preprocessor.front_end": [step, *front_end]})
    backbone = cfg.model.get("backbone") if isinstance(cfg.model, dict) else None
    if isinstance(backbone, dict):
        backbone["in_channels"] = backbone.get("in_channels", 3) + width_of(inputs) - 3
    if origin := vars(cfg).get("origin"):  # not the user's changes, so a resumed run keeps its own
        after = flatten(cfg)
        fitted = {key: after[key] for key in differing(before, after)}
        cfg.remember(origin._replace(loaded=origin.loaded | fitted))
