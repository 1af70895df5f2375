"""Steps that bring a cloud into the form a network expects."""

import torch

from ..batch import Batch, take_points, with_xyz, xyz_of
from ..errors import require
from ..geometry import frames
from ..geometry.draws import Draws
from ..geometry.resampling import even_picks, smoothed
from ..ops import farthest_point_sample
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class NormalizePoints(CloudTransform):
    """Centre on the centroid and scale into the unit ball."""

    def apply(self, batch: Batch) -> Batch:
        return with_xyz(batch, frames.normalize(xyz_of(batch)))


@TRANSFORMS.register_module()
class ScalePoints(CloudTransform):
    def __init__(self, factor: float) -> None:
        require(factor > 0, f"ScalePoints needs factor > 0, not {factor}")
        self.factor = factor

    def apply(self, batch: Batch) -> Batch:
        return with_xyz(batch, xyz_of(batch) * self.factor)


@TRANSFORMS.register_module()
class AppendHeight(CloudTransform):
    """Add a channel: the height above the lowest point, in the cloud's present units."""

    def apply(self, batch: Batch) -> Batch:
        return {**batch, "points": torch.cat([batch["points"], frames.height(xyz_of(batch))], -1)}


@TRANSFORMS.register_module()
class FarthestPointResample(CloudTransform):
    """Keep `count` points, drawn from the first `candidates` farthest-point picks.

    One draw serves the whole batch, as in PointNeXt. Clouds of at most `count` points pass as they
    are.
    """

    def __init__(self, count: int, candidates: int) -> None:
        require(0 < count <= candidates, "FarthestPointResample needs 0 < count <= candidates")
        self.count, self.candidates = count, candidates

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        if xyz.shape[1] <= self.count:
            return batch
        picks = farthest_point_sample(xyz, min(self.candidates, xyz.shape[1]))
        return take_points(batch, picks[:, Draws(xyz).permutations(picks.shape[1])[: self.count]])


@TRANSFORMS.register_module()
class EvenSample(CloudTransform):
    """Gives the network the same kind of cloud whatever it is given: `count` evenly spread points.

    Outliers, which are over `outlier_ratio` times as isolated as the median point, are never
    picked. Each pick then moves to the mean of the points around it, under a Gaussian `smoothing`
    wide. Use it in training and in testing alike, on clouds about the size of the unit ball.
    """

    def __init__(
        self, count: int = 256, outlier_ratio: float = 2.5, smoothing: float = 0.05
    ) -> None:
        require(
            count > 0 and outlier_ratio >= 1, "EvenSample needs count > 0 and outlier_ratio >= 1"
        )
        self.count, self.outlier_ratio, self.smoothing = count, outlier_ratio, smoothing

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        batch = take_points(batch, even_picks(xyz, self.count, self.outlier_ratio))
        return (
            with_xyz(batch, smoothed(xyz, xyz_of(batch), self.smoothing))
            if self.smoothing
            else batch
        )
