"""The plain dict that carries clouds from a dataset, through the transforms, into a model.

points       (B, N, 3 + C) floats, xyz first
label        (B,) int64 classes
part         (B, N) int64 classes of single points, where the dataset has them
mix_labels   (B, K) the classes that make up each cloud, once clouds have been mixed
mix_weights  (B, K) their shares

Two optional entries declare what else belongs to the points:

point_keys   names of further (B, N, ...) entries, such as `("weight",)`. They follow their points.
directions   the first channel in `points` of each 3-vector that turns with the cloud, such as
             `(3,)` for normals stored after xyz.

Change a batch through the functions here, which keep all of that aligned and never write to their
input: `with_xyz` to shift, jitter or scale evenly; `rotate_clouds`, `stretch_clouds` and
`warp_clouds` for other moves; `take_points` and `with_new_points` to reorder, drop or add points.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import InputError, require
from .geometry import frames
from .geometry.deformation import Warp
from .ops import gather

Batch = dict[str, Any]

POINT_LABELS = ("part", "pts_semantic_mask", "pts_instance_mask")  # the last two are mmdet3d's
CLOUD_LABELS = ("label", "mix_labels", "mix_weights")
DECLARATIONS = ("point_keys", "directions")
UNLABELED = -1  # a point that is neither trained on nor scored
STRAY = -2  # a point of no part that is scored all the same, as in the official ShapeNet-C


def declared(batch: Mapping[str, Any], declaration: str) -> tuple[Any, ...]:
    """The batch's "point_keys" or its "directions", which are empty if it declares none."""
    entries = batch.get(declaration, ())
    if not isinstance(entries, tuple | list):
        raise InputError(f"{declaration} must be a tuple, such as ({entries!r},)")
    return tuple(map(_uncollated, entries))


def _uncollated(entry: Any) -> Any:
    """torch's default collation repeats each entry of a declaration for every sample."""
    if isinstance(entry, Tensor):
        return int(entry.flatten()[0])
    return entry[0] if isinstance(entry, tuple | list) else entry


def declarations(batch: Mapping[str, Any]) -> Batch:
    """Those of `point_keys` and `directions` that are not empty, to merge into another batch."""
    return {name: entries for name in DECLARATIONS if (entries := declared(batch, name))}


def check_declarations(batch: Mapping[str, Any], origin: str) -> None:
    """Raise an `InputError` that names `origin` unless the batch holds what it declares."""
    *clouds_and_points, channels = batch["points"].shape
    for key in declared(batch, "point_keys"):
        require(key in batch, f"{origin}: point_keys names {key!r}, but there is no such entry")
        require(
            list(batch[key].shape[:2]) == clouds_and_points,
            f"{origin}: {key!r} has shape {tuple(batch[key].shape)}, which is not one value or "
            f"vector for each of {tuple(clouds_and_points)} points",
        )
    first_free = 3
    for start in sorted(declared(batch, "directions")):
        require(
            isinstance(start, int) and first_free <= start <= channels - 3,
            f"{origin}: directions has {start!r}, but each must be the first of three channels of "
            f"its own after xyz, and the points have {channels} channels in all",
        )
        first_free = start + 3


def per_point_keys(batch: Mapping[str, Any]) -> list[str]:
    """The entries that follow the points: `points`, their labels and the declared keys."""
    known = [key for key in ("points", *POINT_LABELS) if key in batch]
    return known + [key for key in declared(batch, "point_keys") if key not in known]


def keys_to_reorder(batch: Batch) -> list[str]:
    """`per_point_keys`, after refusing any other entry that a reordering would leave misaligned."""
    keys = per_point_keys(batch)
    for key, values in batch.items():
        if key in keys or key in CLOUD_LABELS or not isinstance(values, Tensor | np.ndarray):
            continue
        if values.ndim > 1 and values.shape[:2] == batch["points"].shape[:2]:
            raise InputError(
                f"{key!r} has a value for each point, and would not follow its points: declare it "
                f"with point_keys=({key!r},) in the dataset or the batch. If it describes the "
                "whole cloud, give it an axis of length 1 in front of its values"
            )
    return keys


def select_clouds(batch: Batch, rows: Tensor | slice | Sequence[int]) -> Batch:
    """Some clouds of a batch.

    Args:
        batch: B clouds.
        rows: a slice, the clouds' indices, or a (B,) mask.

    Returns:
        Those rows of every tensor, array or list of length B. Declarations and other entries stay.
    """
    count = len(batch["points"])
    index = rows if isinstance(rows, slice) else _row_index(rows)

    def selected(key: str, values: Any) -> Any:
        if isinstance(values, Tensor) and values.shape[:1] == (count,):
            if isinstance(index, slice):
                return values[index]
            return values.index_select(0, index.to(values.device))
        if isinstance(values, np.ndarray) and values.shape[:1] == (count,):
            return values[index if isinstance(index, slice) else index.tolist()]
        if isinstance(values, list) and len(values) == count and key not in DECLARATIONS:
            return values[index] if isinstance(index, slice) else [values[row] for row in index]
        return values

    return {key: selected(key, values) for key, values in batch.items()}


def _row_index(rows: Tensor | Sequence[int]) -> Tensor:
    index = torch.as_tensor(rows)
    return index.nonzero()[:, 0] if index.dtype == torch.bool else index.long()


def concatenate_clouds(batches: Sequence[Batch]) -> Batch:
    """One batch of the clouds of several, whose entries are tensors or equal declarations."""
    tensors = [key for key in batches[0] if key not in DECLARATIONS]
    joined = {key: torch.cat([batch[key] for batch in batches]) for key in tensors}
    return joined | declarations(batches[0])


def xyz_of(batch: Batch) -> Tensor:
    """The (B, N, 3) positions."""
    return batch["points"][..., :3]


def with_xyz(batch: Batch, xyz: Tensor) -> Batch:
    """Move the points to (B, N, 3) positions. Other channels stay, and directions do not turn."""
    channels = batch["points"][..., 3:]
    return {**batch, "points": torch.cat([xyz, channels], -1) if channels.numel() else xyz}


def turn_directions(batch: Batch, jacobian: Tensor) -> Batch:
    """Turn the declared directions as the normals of a surface that has been mapped.

    Args:
        batch: B clouds of N points. Their positions are not touched.
        jacobian: (B, 1, 3, 3) for each cloud or (B, N, 3, 3) for each point. The map takes a small
            step d, a row vector, to `d @ jacobian`.
    """
    points = batch["points"]
    for start in declared(batch, "directions"):
        before, normals, after = points.tensor_split([start, start + 3], -1)
        points = torch.cat([before, frames.map_normals(normals, jacobian), after], -1)
    return {**batch, "points": points}


def rotate_clouds(batch: Batch, angles: Tensor) -> Batch:
    """Rotate the points and their directions by (B, 3) Euler angles, as `frames.rotate` does."""
    rotated = with_xyz(batch, frames.rotate(xyz_of(batch), angles))
    if not declared(batch, "directions"):
        return rotated
    return turn_directions(rotated, frames.euler_rotation(angles)[:, None])


def stretch_clouds(batch: Batch, factors: Tensor) -> Batch:
    """Scale the points by (B, 1, 3) factors, one for each axis, and turn their directions."""
    stretched = with_xyz(batch, xyz_of(batch) * factors)
    if not declared(batch, "directions"):
        return stretched
    return turn_directions(stretched, torch.diag_embed(factors))


def warp_clouds(batch: Batch, xyz: Tensor, warp: Warp | None) -> Batch:
    """Put in positions that a smooth deformation gave, and turn the directions with it.

    For an imitator's `Imitation` of `xyz_of(batch)`, call
    `warp_clouds(batch, imitation.xyz, imitation.warp)`. Gradients reach the deformation through
    both the positions and the directions.

    Args:
        batch: the clouds before the deformation.
        xyz: their (B, N, 3) positions after it.
        warp: the deformation, or None if there was none.
    """
    moved = with_xyz(batch, xyz)
    if warp is None or not declared(batch, "directions"):
        return moved
    return turn_directions(moved, warp.jacobian())


def take_points(batch: Batch, index: Tensor) -> Batch:
    """Select and reorder points by a (B, M) index, with everything that belongs to them."""
    return {**batch, **{key: gather(batch[key], index) for key in keys_to_reorder(batch)}}


def first_points(batch: Batch, count: int | None) -> Batch:
    """The first `count` points of each cloud with what belongs to them, or with None all."""
    if count is None:
        return dict(batch)
    return {**batch, **{key: batch[key][:, :count] for key in keys_to_reorder(batch)}}


def unlabel_points(batch: Batch, where: Tensor) -> Batch:
    """Take the labels from the points where a (B, N) mask is true."""
    keys = [key for key in POINT_LABELS if key in batch]
    return {**batch, **{key: batch[key].masked_fill(where, UNLABELED) for key in keys}}


def with_new_points(batch: Batch, xyz: Tensor, source: Tensor | None) -> Batch:
    """Replace the points, keeping what belongs to those that remain.

    Args:
        batch: B clouds.
        xyz: (B, M, 3) new positions.
        source: (B, M) each new point's index among the old, or None if they correspond one to one.
            A negative index marks an added point, which has no label and zeros elsewhere.
    """
    if source is None:
        return with_xyz(batch, xyz)
    keys = keys_to_reorder(batch)
    if keys == ["points"] and batch["points"].shape[2] == 3:
        return {**batch, "points": xyz}
    taken, added = take_points(batch, source.clamp_min(0)), source < 0
    for key in keys:
        blank = UNLABELED if key in POINT_LABELS else 0
        taken[key] = taken[key].masked_fill(spread_over(added, taken[key]), blank)
    return with_xyz(taken, xyz)


def spread_over(per_point: Tensor, values: Tensor) -> Tensor:
    """A (B, N) mask or index, repeated over the further axes of (B, N, ...) values."""
    further = values.shape[2:]
    return per_point.reshape(*per_point.shape, *[1] * len(further)).expand(-1, -1, *further)


def label_mixture(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each cloud's (B, K) classes and their (B, K) weights, which sum to 1."""
    if "mix_labels" in batch:
        return batch["mix_labels"], batch["mix_weights"]
    labels = batch["label"].reshape(-1, 1).long()
    return labels, torch.ones_like(labels, dtype=batch["points"].dtype)


def soft_labels(batch: Batch, num_classes: int) -> Tensor:
    """(B, num_classes) targets for `cross_entropy`, mixed or not."""
    labels, weights = label_mixture(batch)
    return weights.new_zeros(len(labels), num_classes).scatter_add_(1, labels, weights)
