"""The dict that carries clouds from a dataset, through the transforms, into a model.

points   (B, N, 3 + C) floats, xyz first
label    (B,) int64 classes
part     (B, N) int64 classes of single points, where the dataset has them

After clouds have been mixed, `mix_labels` (B, K) and `mix_weights` (B, K) say which classes make
up what share of each.
"""

from typing import Any

import torch
from torch import Tensor

from .ops import gather

Batch = dict[str, Any]

POINT_LABELS = ("part", "pts_semantic_mask", "pts_instance_mask")  # the last two are mmdet3d's
UNLABELED = -1  # a point that is neither trained on nor scored
STRAY = -2  # a point of no part that is scored all the same, as in the official ShapeNet-C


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


def first_points(batch: Batch, count: int | None) -> Batch:
    """The first `count` points of each cloud with their labels, or with None all of them."""
    keys = [key for key in ("points", *POINT_LABELS) if key in batch]
    return {**batch, **{key: batch[key][:, :count] for key in keys}}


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


def label_mixture(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each cloud's (B, K) classes and their weights, which sum to 1."""
    if "mix_labels" in batch:
        return batch["mix_labels"], batch["mix_weights"]
    labels = batch["label"].reshape(-1, 1).long()
    return labels, torch.ones_like(labels, dtype=batch["points"].dtype)


def soft_labels(batch: Batch, num_classes: int) -> Tensor:
    """(B, num_classes) targets for `cross_entropy`, mixed or not."""
    labels, weights = label_mixture(batch)
    return weights.new_zeros(len(labels), num_classes).scatter_add_(1, labels, weights)
