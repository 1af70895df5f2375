"""The dict that carries clouds from a dataset, through the transforms, into a model.

points   (B, N, 3 + C) floats, xyz first
label    (B,) int64 classes
part     (B, N) int64 classes of single points, where the dataset has them
"""

from typing import Any

import torch
from torch import Tensor

from .ops import gather

Batch = dict[str, Any]

POINT_LABELS = ("part",)
UNLABELED = -1  # a point that is neither trained on nor scored


def xyz_of(batch: Batch) -> Tensor:
    return batch["points"][..., :3]


def with_xyz(batch: Batch, xyz: Tensor) -> Batch:
    """Move the points. Their other channels stay as they are."""
    channels = batch["points"][..., 3:]
    return {**batch, "points": torch.cat([xyz, channels], -1) if channels.numel() else xyz}


def take_points(batch: Batch, index: Tensor) -> Batch:
    """Select and reorder points by a (B, M) index, along with their channels and labels."""
    keys = [key for key in ("points", *POINT_LABELS) if key in batch]
    return {**batch, **{key: gather(batch[key], index) for key in keys}}


def unlabel_points(batch: Batch, where: Tensor) -> Batch:
    keys = [key for key in POINT_LABELS if key in batch]
    return {**batch, **{key: batch[key].masked_fill(where, UNLABELED) for key in keys}}


def with_new_points(batch: Batch, xyz: Tensor, source: Tensor | None) -> Batch:
    """Replace the points by `xyz`, which take their channels and labels from index `source`.

    A negative source marks an added point: it has zero channels and no label.
    """
    has_more = batch["points"].shape[2] > 3 or any(key in batch for key in POINT_LABELS)
    if source is not None and has_more:
        batch = unlabel_points(take_points(batch, source.clamp_min(0)), source < 0)
        batch["points"] = batch["points"].masked_fill(source[..., None] < 0, 0)
    return with_xyz(batch, xyz)
