"""Augmentations that mix a cloud with a partner, and its label with the partner's."""

from abc import abstractmethod
from typing import Any, NamedTuple

import torch
from mmcv.transforms import BaseTransform
from torch import Tensor
from torch.nn import functional as F

from ..batch import (
    Batch,
    declared,
    keys_to_reorder,
    label_mixture,
    select_clouds,
    spread_over,
    xyz_of,
)
from ..errors import require
from ..geometry import mixing
from ..geometry.draws import Draws
from ..geometry.frames import unit_ball_frame
from ..ops import gather, match_points
from ..pipelines import Steps, compose
from ..registry import TRANSFORMS
from .forms import as_batch, is_bare, is_scene, is_single, like_input


class Mixed(NamedTuple):
    """What a mixing transform returns for a bare array."""

    points: Any  # (B, N, 3 + C)
    partner: Any  # (B,): which cloud of the batch each was mixed with
    share: Any  # (B,): λ, the partner's weight in the label


class MixingTransform(BaseTransform):
    """Mixes each cloud with a partner. A subclass gives `mix`.

    On a batch, partners are a random permutation of it. On a sample in a pipeline, the partner is
    a random sample of its `dataset`. Both gain `mix_labels` and `mix_weights`. On a bare
    (B, N, 3 + C) array, the result is a `Mixed`.

    Args:
        theta: each cloud draws the amount of mixing from Beta(θ, θ).
        probability: the chance that a call mixes at all.
        pre_transform: in a dataset's pipeline, the steps that prepare the partner.
    """

    zero_mixes_nothing = False  # whether `mix` leaves a cloud as it is, given an amount of 0

    def __init__(self, theta: float, probability: float, pre_transform: Steps = ()) -> None:
        self.name = type(self).__name__
        require(theta > 0, f"{self.name} needs theta > 0, not {theta}")
        require(0 <= probability <= 1, f"{self.name} needs a probability, not {probability}")
        self.theta, self.probability = theta, probability
        self.pre_transform = compose(pre_transform)

    @abstractmethod
    def mix(self, batch: Batch, partners: Batch, amount: Tensor) -> tuple[Batch, Tensor]:
        """Mix B clouds, row by row.

        Args:
            batch: the clouds.
            partners: one for each of them.
            amount: (B, 1) draws between 0 and 1.

        Returns:
            The mixed batch, and (B,) λ: each partner's weight in the label.
        """

    def transform(self, results: Any) -> Any:
        if is_bare(results):
            count = len(results) if results.ndim == 3 else 1
            mixed = self.transform(
                {"points": results, "label": torch.arange(count, device=_device(results))}
            )
            return Mixed(mixed["points"], mixed["mix_labels"][:, 1], mixed["mix_weights"][:, 1])

        batch = partners = as_batch(results, self.name)
        draws, count = Draws(batch["points"]), len(batch["points"])
        require(
            "dataset" in results if is_single(results) else count > 1,
            f"{self.name} has no partner to draw: it needs a batch of two or more clouds, "
            "or a sample that holds its `dataset`",
        )
        coin_on_device = self.zero_mixes_nothing and not batch["points"].is_cpu
        # Neither coin makes the host wait for a GPU. The device's also suits a CUDA graph.
        mixes = (draws.uniform() if coin_on_device else torch.rand(())) < self.probability
        if coin_on_device or mixes:
            partners = (
                self._drawn(results["dataset"]) if is_single(results) else _permuted(batch, draws)
            )
            amount = draws.beta(count, 1, concentration=self.theta)
            batch, share = self.mix(batch, partners, amount * mixes if coin_on_device else amount)
        else:
            share = batch["points"].new_zeros(count)
        if "label" in batch:
            batch = batch | _mixed_labels(batch, partners, share[:, None])
        return like_input(batch, results)

    def _drawn(self, dataset: Any) -> Batch:
        sample = dataset.get_data_info(int(torch.randint(len(dataset), ())))
        prepared = self.pre_transform({**sample, "dataset": dataset})
        return as_batch(prepared, f"{self.name}'s partner (see `pre_transform`)")


def _mixed_labels(batch: Batch, partners: Batch, share: Tensor) -> Batch:
    labels, weights = label_mixture(batch)
    partner_labels, partner_weights = label_mixture(partners)
    return {
        "mix_labels": torch.cat([labels, partner_labels], 1),
        "mix_weights": torch.cat([weights * (1 - share), partner_weights * share], 1),
    }


def _device(array: Any) -> Any:
    return array.device if isinstance(array, Tensor) else "cpu"


def _permuted(batch: Batch, draws: Draws) -> Batch:
    mixable = {key: values for key, values in batch.items() if isinstance(values, Tensor)}
    return select_clouds(mixable, draws.permutations(len(batch["points"])))


def _grafted(batch: Batch, partners: Batch, graft: mixing.Graft) -> tuple[Batch, Tensor]:
    """Channels, per-point labels and declared keys move with their points."""
    place, source, active, shift = graft
    points = batch["points"]
    require(points.shape[2] == partners["points"].shape[2], "the partner has other channels")
    mixed = dict(batch)
    for key in keys_to_reorder(batch):
        require(key in partners, f"the partner has no {key!r}; load it in `pre_transform`")
        values, offered = batch[key], gather(partners[key], source)
        if key == "points":
            offered = offered + F.pad(shift, (0, points.shape[2] - 3))
        elif key == "pts_instance_mask":  # the partner's instances are not this scene's
            offered = offered + values.amax(1, keepdim=True) + 1
        inserted = torch.where(spread_over(active, values), offered, gather(values, place))
        mixed[key] = values.scatter(1, spread_over(place, values), inserted)
    return mixed, active.sum(1).to(points.dtype) / points.shape[1]


@TRANSFORMS.register_module()
class RSMix(MixingTransform):
    """Rigid subset mix (Lee et al. 2021): a piece of the partner replaces a piece of the cloud.

    Args:
        neighborhood: a piece is the "ball" of radius r around a random point, or "knn", that
            point's ⌈r · max_points⌉ nearest.
        theta: each cloud draws r from Beta(θ, θ).
        max_points: the most points in a piece. None is half of the cloud.
        probability: the chance that a call mixes at all.
        unit_ball: whether the clouds are normalised. Otherwise r counts in radii of the cloud.
        pre_transform: in a dataset's pipeline, the steps that prepare the partner.
    """

    zero_mixes_nothing = True

    def __init__(
        self,
        neighborhood: str = "ball",
        theta: float = 1,
        max_points: int | None = None,
        probability: float = 0.5,
        unit_ball: bool = True,
        pre_transform: Steps = (),
    ) -> None:
        super().__init__(theta, probability, pre_transform)
        require(
            neighborhood in ("ball", "knn"),
            f"neighborhood must be 'ball' or 'knn', not {neighborhood!r}",
        )
        require(
            max_points is None or max_points > 0, f"RSMix needs max_points > 0, not {max_points}"
        )
        self.neighborhood, self.max_points, self.unit_ball = neighborhood, max_points, unit_ball

    def mix(self, batch: Batch, partners: Batch, amount: Tensor) -> tuple[Batch, Tensor]:
        xyz = xyz_of(batch)
        swap = mixing.swap_balls if self.neighborhood == "ball" else mixing.swap_nearest
        if self.neighborhood == "ball" and (is_scene(batch) or not self.unit_ball):
            amount = amount * unit_ball_frame(xyz)[1][:, 0]
        most = self.max_points or max(1, xyz.shape[1] // 2)
        return _grafted(batch, partners, swap(xyz, xyz_of(partners), amount, most, Draws(xyz)))


@TRANSFORMS.register_module()
class PointCutMix(MixingTransform):
    """Replaces some points by their optimal matches in the partner (Zhang et al. 2022).

    Args:
        mode: "R" replaces random points, and "K" those nearest to a random one.
        theta: each cloud draws the share that is replaced from Beta(θ, θ).
        probability: the chance that a call mixes at all.
        pre_transform: in a dataset's pipeline, the steps that prepare the partner.
    """

    def __init__(
        self, mode: str = "K", theta: float = 1, probability: float = 0.5, pre_transform: Steps = ()
    ) -> None:
        super().__init__(theta, probability, pre_transform)
        require(mode in ("R", "K"), f"PointCutMix's mode must be 'R' or 'K', not {mode!r}")
        self.mode = mode

    def mix(self, batch: Batch, partners: Batch, amount: Tensor) -> tuple[Batch, Tensor]:
        xyz = xyz_of(batch)
        graft = mixing.swap_matched(xyz, xyz_of(partners), amount, self.mode == "K", Draws(xyz))
        return _grafted(batch, partners, graft)


@TRANSFORMS.register_module()
class PointMixup(MixingTransform):
    """Moves every point toward its optimal match in the partner (Chen et al. 2020).

    It goes at most half of the way, and so keeps its label and its declared keys. Its channels are
    blended like its position.

    Args:
        theta: the share of the way comes from Beta(θ, θ). It is that paper's γ.
        probability: the chance that a call mixes at all.
        pre_transform: in a dataset's pipeline, the steps that prepare the partner.
    """

    def __init__(self, theta: float = 1, probability: float = 1, pre_transform: Steps = ()) -> None:
        super().__init__(theta, probability, pre_transform)

    def mix(self, batch: Batch, partners: Batch, amount: Tensor) -> tuple[Batch, Tensor]:
        share = amount.minimum(1 - amount)
        matched = gather(partners["points"], match_points(xyz_of(batch), xyz_of(partners)))
        points = batch["points"].lerp(matched, share[..., None])
        for start in declared(batch, "directions"):  # a blend of two unit vectors is shorter
            before, blended, after = points.tensor_split([start, start + 3], -1)
            points = torch.cat([before, F.normalize(blended, dim=-1), after], -1)
        return batch | {"points": points}, share[:, 0]
