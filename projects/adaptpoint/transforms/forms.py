"""Turns whatever a transform is called on into a batch of tensors, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..batch import (
    CLOUD_LABELS,
    DECLARATIONS,
    POINT_LABELS,
    UNLABELED,
    Batch,
    check_declarations,
    declarations,
    per_point_keys,
)
from ..errors import require

_SCENE = "is_scene"


def is_bare(results: Any) -> bool:
    """Whether a transform was given points alone, not a dict."""
    return not isinstance(results, Mapping)


def is_scene(batch: Batch) -> bool:
    """mmdet3d's points are scenes, which must keep their units and their place."""
    return _SCENE in batch


def _is_mmdet3d(points: Any) -> bool:
    return hasattr(points, "new_point")


def _array(points: Any) -> Any:
    return points.tensor if _is_mmdet3d(points) else points


def _tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))


def is_single(results: Mapping[str, Any]) -> bool:
    """Whether the dict is one sample, whose points are (N, 3 + C), and not a batch."""
    return _array(results["points"]).ndim == 2


def as_batch(results: Mapping[str, Any], user: str) -> Batch:
    """A checked batch of tensors, even from one sample. `user` is named in any refusal."""
    require("points" in results, f"{user} needs 'points', but the sample has only {list(results)}")
    points = _tensor(_array(results["points"]))
    require(
        points.dim() in (2, 3) and points.shape[-1] >= 3 and points.numel(),
        f"{user} takes (points, 3 + C) or (batch, points, 3 + C) clouds, not {tuple(points.shape)}",
    )
    keys = [key for key in _changeable_keys(results) if key != "points"]
    batch: Batch = {key: _tensor(results[key]) for key in keys}
    for key in batch.keys() & POINT_LABELS:
        require(
            batch[key].shape == points.shape[:-1],
            f"{user}: {key!r} is not one label for each point",
        )
        batch[key] = batch[key].long()
    # Undeclared arrays come along, so that a step which would misalign them can refuse.
    for key, value in results.items():
        if key not in batch and isinstance(value, Tensor | np.ndarray):
            batch[key] = value
    batch["points"] = points if points.is_floating_point() else points.float()
    if points.dim() == 2:
        batch = {key: value[None] for key, value in batch.items()}
    if results.keys() & DECLARATIONS:
        batch |= declarations(results)
        check_declarations(batch, user)
    return batch | {_SCENE: True} if _is_mmdet3d(results["points"]) else batch


def _changeable_keys(batch: Mapping[str, Any]) -> list[str]:
    return [key for key in (*per_point_keys(batch), *CLOUD_LABELS) if key in batch]


def like_input(batch: Batch, results: Mapping[str, Any]) -> Batch:
    """`results` with the batch's values, as the kind of array that it came with."""
    points, changed = results["points"], {key: batch[key] for key in _changeable_keys(batch)}
    if is_single(results):
        changed = {key: value[0] for key, value in changed.items()}
    if _is_mmdet3d(points):
        return {**results, **_for_mmdet3d(changed, results)}
    if not isinstance(points, Tensor):
        changed = {key: value.numpy() for key, value in changed.items()}
    return {**results, **changed}


def _for_mmdet3d(changed: Batch, results: Mapping[str, Any]) -> Batch:
    points = results["points"].new_point(changed.pop("points"))
    arrays = {key: value.numpy() for key, value in changed.items()}
    ignored = results.get(
        "ignore_index", getattr(results.get("dataset"), "ignore_index", UNLABELED)
    )
    if "pts_semantic_mask" in arrays:
        mask = arrays["pts_semantic_mask"]
        arrays["pts_semantic_mask"] = np.where(mask == UNLABELED, ignored, mask)
    if evaluated := results.get("eval_ann_info"):  # the copy that mmdet3d's metrics read
        arrays["eval_ann_info"] = evaluated | {
            key: arrays[key] for key in evaluated.keys() & arrays
        }
    return arrays | {"points": points}
