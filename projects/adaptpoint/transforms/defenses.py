"""Test-time steps that remove points in front of a classifier."""

import torch
from torch import Tensor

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

    takes_batches = True

    def __init__(self, count: int = 500, seed: int = 0) -> None:
        require(
            isinstance(count, int) and isinstance(seed, int) and count >= 0,
            f"SRS needs whole numbers seed and count >= 0, not {seed} and {count}",
        )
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
        require(
            isinstance(neighbors, int) and neighbors > 0 and deviations >= 0,
            "SOR needs a whole number neighbors > 0, and deviations >= 0",
        )
        self.neighbors, self.deviations = neighbors, deviations

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        require(len(xyz) == 1, "SOR leaves clouds of different sizes, so it takes one at a time")
        (kept,) = torch.where(self.inliers(xyz)[0])
        return take_points(batch, kept[None])

    def inliers(self, xyz: Tensor) -> Tensor:
        """(B, N) flags for the points of (B, N, 3) clouds that stay."""
        xyz = xyz.detach()
        squared, _ = knn(xyz, xyz, self.neighbors + 1)
        spread = squared[..., 1:].double().mean(2)  # the nearest is the point itself
        deviation, mean = torch.std_mean(spread, 1, keepdim=True)
        return spread <= mean + self.deviations * deviation
