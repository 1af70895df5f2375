"""Test-time steps that remove points in front of a classifier."""

import torch

from ..batch import Batch, take_points, xyz_of
from ..errors import require
from ..geometry.draws import fixed_permutation
from ..ops import knn
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class SRS(CloudTransform):
    """Simple random sampling: removes points at random.

    Args:
        count: how many, though never more than half of a cloud.
        seed: with the cloud's size, it alone decides which rows go.
    """

    def __init__(self, count: int = 500, seed: int = 0) -> None:
        require(count >= 0, f"SRS needs count >= 0, not {count}")
        self.count, self.seed = count, seed

    def apply(self, batch: Batch) -> Batch:
        clouds, size, _ = batch["points"].shape
        kept = fixed_permutation(size, self.seed)[min(self.count, size // 2) :]
        return take_points(batch, kept.to(batch["points"].device).expand(clouds, -1))


@TRANSFORMS.register_module()
class SOR(CloudTransform):
    """Statistical outlier removal (Zhou et al. 2019), for one cloud at a time.

    A point's spread is its mean squared distance to its nearest neighbours.

    Args:
        neighbors: how many neighbours count.
        deviations: a point goes if its spread is so many standard deviations above the mean.
    """

    def __init__(self, neighbors: int = 2, deviations: float = 1.1) -> None:
        require(neighbors > 0 and deviations >= 0, "SOR needs neighbors > 0 and deviations >= 0")
        self.neighbors, self.deviations = neighbors, deviations

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch).detach()
        require(len(xyz) == 1, "SOR leaves clouds of different sizes, so it takes one at a time")
        squared, _ = knn(xyz, xyz, self.neighbors + 1)
        spread = squared[0, :, 1:].double().mean(1)  # the nearest is the point itself
        (kept,) = torch.where(spread <= spread.mean() + self.deviations * spread.std())
        return take_points(batch, kept[None])
