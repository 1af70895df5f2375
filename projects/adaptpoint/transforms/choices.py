"""Augmentations that choose for each cloud: some of its points, its mirror image, or a step."""

import torch

from ..batch import DECLARATIONS, Batch, stretch_clouds, take_points, xyz_of
from ..errors import require
from ..geometry.draws import Draws
from ..geometry.resampling import repeating_first
from ..ops import argsort, gather
from ..pipelines import Steps, compose
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class RandomSubset(CloudTransform):
    """Cuts some clouds down to a patch and others to a few random points, as EPiC's members see
    them (Levi and Gilboa 2023). What is left repeats, so the number of rows stays.

    Args:
        patch: The chance that a cloud keeps only the points nearest to a random one.
        smallest_patch: A patch has a uniform share of the points, from this to all.
        sparse: The chance that it keeps random points instead.
        fewest: Their number is log-uniform, from this to all.
    """

    def __init__(
        self,
        patch: float = 0.2,
        smallest_patch: float = 0.35,
        sparse: float = 0.2,
        fewest: int = 64,
    ) -> None:
        require(
            min(patch, sparse) >= 0 and patch + sparse <= 1,
            "RandomSubset needs chances `patch` and `sparse` that add up to at most 1",
        )
        require(
            0 < smallest_patch <= 1 and fewest > 0,
            "RandomSubset needs 0 < smallest_patch <= 1 and fewest > 0",
        )
        self.patch, self.smallest_patch = patch, smallest_patch
        self.sparse, self.fewest = sparse, fewest

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch).detach()
        (clouds, size, _), draws = xyz.shape, Draws(xyz)
        kind, amount = draws.uniform(2, clouds, 1)
        is_patch, is_sparse = kind < self.patch, kind >= 1 - self.sparse
        anchors = gather(xyz, draws.integers(clouds, 1, below=size))
        x, y, z = (xyz - anchors).square().unbind(2)
        order = argsort((x + y + z).where(is_patch, draws.uniform(clouds, size)))
        share = (1 - amount * (1 - self.smallest_patch)).where(is_patch, 1)
        share = (min(self.fewest / size, 1) ** amount).where(is_sparse, share)
        return take_points(batch, repeating_first(order, (share * size).long()))


@TRANSFORMS.register_module()
class OnSomeClouds(CloudTransform):
    """Applies transforms to each cloud by its own chance, where `RandomApply` draws once a batch.

    Args:
        probability: The chance.
        transforms: Steps that only move points, or their configs.
    """

    def __init__(self, probability: float, transforms: Steps) -> None:
        require(0 <= probability <= 1, f"OnSomeClouds needs a probability, not {probability}")
        self.probability, self.transforms = probability, compose(transforms)

    def apply(self, batch: Batch) -> Batch:
        points, changed = batch["points"], self.transforms(batch)
        require(
            all(
                changed[key] is batch.get(key) for key in changed.keys() - {"points", *DECLARATIONS}
            )
            and changed["points"].shape == points.shape,
            "OnSomeClouds takes only transforms that move points, and none that pick or mix them",
        )
        chosen = Draws(points).uniform(len(points), 1, 1) < self.probability
        return {**batch, "points": changed["points"].where(chosen, points)}


@TRANSFORMS.register_module()
class RandomMirror(CloudTransform):
    """Negates x in each cloud with chance ½."""

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        factors = torch.ones_like(xyz[:, :1])
        factors[..., 0] -= 2 * Draws(xyz).integers(len(xyz), 1, below=2)
        return stretch_clouds(batch, factors)
