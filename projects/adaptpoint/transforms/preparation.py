"""Steps that bring a cloud into the form a network expects."""

import torch

from ..batch import Batch, take_points, with_xyz, xyz_of
from ..errors import require
from ..geometry import frames, outliers
from ..geometry.draws import Draws
from ..geometry.resampling import (
    denoised,
    even_picks,
    even_picks_among,
    gaussian_mean,
    repeating_first,
    smoothed,
)
from ..ops import farthest_point_sample, gather
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class NormalizePoints(CloudTransform):
    """Centre on the centroid and scale into the unit ball."""

    def apply(self, batch: Batch) -> Batch:
        return with_xyz(batch, frames.normalize(xyz_of(batch)))


@TRANSFORMS.register_module()
class ScalePoints(CloudTransform):
    """Multiply every position by `factor`."""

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


@TRANSFORMS.register_module()
class Denoise(CloudTransform):
    """Moves each point to the plane that fits its neighbours, as far as its cloud is noisy.

    Clouds with thin surfaces stay as they are, and so do sparse ones. It is meant for testing, on
    clouds about the size of the unit ball.

    Args:
        neighbors: How many points a plane is fitted to.
    """

    def __init__(self, neighbors: int = 24) -> None:
        fewest = outliers.NEIGHBORS
        require(neighbors >= fewest, f"Denoise needs at least {fewest} neighbors, not {neighbors}")
        self.neighbors = neighbors

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch).contiguous()
        if xyz.shape[1] < self.neighbors:
            return batch
        return with_xyz(batch, denoised(xyz, self.neighbors))


@TRANSFORMS.register_module()
class CleanSample(CloudTransform):
    """The robust front end: evenly spread points of the object alone, in the unit ball.

    Repeats count once and outliers go before anything is measured, so neither decides the sample,
    its centre or its scale. Too few points repeat. Use it in training and in testing alike, on
    clouds about the size of the unit ball.

    Args:
        count: How many points to give.
        outlier_ratio: An outlier has over this many times the cloud's typical spacing, and is not
            part of a sparse line or sheet.
        smoothing: Each pick moves to the mean of its nearest points, under a Gaussian this wide.
        remove_floor: Whether a level sheet under the object goes too, if it juts out on all sides.
        height_channel: A channel of `points` that `AppendHeight` filled. It is shifted so that it
            counts from the lowest point that is no outlier.
        normalize: False leaves the sample where it lies in the cloud.
    """

    def __init__(
        self,
        count: int = 384,
        outlier_ratio: float = 2.5,
        smoothing: float = 0.055,
        remove_floor: bool = False,
        height_channel: int | None = None,
        normalize: bool = True,
    ) -> None:
        require(
            count > 0 and outlier_ratio >= 1 and smoothing >= 0,
            "CleanSample needs count > 0, outlier_ratio >= 1 and smoothing >= 0",
        )
        require(
            height_channel is None or height_channel >= 3,
            f"CleanSample's height_channel comes after xyz, so it cannot be {height_channel}",
        )
        self.count, self.outlier_ratio, self.smoothing = count, outlier_ratio, smoothing
        self.remove_floor, self.height_channel = remove_floor, height_channel
        self.normalize = normalize

    def apply(self, batch: Batch) -> Batch:
        if (size := int(batch["points"].shape[1])) < outliers.NEIGHBORS:
            rows = torch.arange(outliers.NEIGHBORS, device=batch["points"].device) % size
            batch = take_points(batch, rows.expand(len(batch["points"]), -1))
        xyz = xyz_of(batch).contiguous()
        fixed = xyz.detach()
        kept = outliers.distinct(fixed)
        nearby = outliers.neighborhoods(fixed, kept)
        kept = kept & outliers.inliers(outliers.texture(fixed, kept, nearby), self.outlier_ratio)
        if self.remove_floor:
            kept = outliers.above_floor(fixed, kept)
        picks = even_picks_among(fixed, kept, self.count)
        batch = take_points(batch, picks)
        sample = xyz_of(batch)
        if self.smoothing:
            squared, rows = (gather(values, picks) for values in nearby)
            sample = gaussian_mean(xyz, squared, rows, self.smoothing)
            if torch.jit.is_tracing():  # a runtime may round the repeats of one point differently
                slots = torch.arange(self.count, device=xyz.device).expand_as(picks)
                sample = gather(sample, repeating_first(slots, kept.sum(1, keepdim=True)))
        return self._grounded(
            with_xyz(batch, frames.normalize(sample) if self.normalize else sample)
        )

    def _grounded(self, batch: Batch) -> Batch:
        if (channel := self.height_channel) is None:
            return batch
        points = batch["points"]
        require(channel < points.shape[2], f"CleanSample: the points have no channel {channel}")
        before, height, after = points.tensor_split([channel, channel + 1], 2)
        height = height - height.amin(1, keepdim=True)
        return {**batch, "points": torch.cat([before, height, after], 2)}
