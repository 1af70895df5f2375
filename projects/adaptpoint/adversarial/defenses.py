"""Defences that remove outliers and then rebuild the cloud with a trained network.

Each gives `count` points for every cloud, where the cloud was and at its size. What is random in
them is drawn from `seed` alone, so no cloud's result depends on the rest of its batch.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..batch import Batch, with_new_points
from ..datasets import CloudDataset
from ..datasets.training_set import TrainingSet
from ..errors import require
from ..geometry.draws import fixed_permutation
from ..geometry.frames import unit_ball_frame
from ..geometry.local_shape import mean_over
from ..models.restorers import OccupancyNetwork, PatchAutoEncoder, PUNet, Restorer
from ..models.restorers.occupancy import HALF_SIDE
from ..ops import argsort, gather, knn
from ..transforms import SOR, CloudTransform

_INPUT_POINTS = 1024


class RestoringDefense(CloudTransform):
    """SOR, and then `restore`.

    Args:
        network: One of `network_type`, in evaluation mode.
        weights: What results call the network's weights.
        trained: What they were trained on, which must not be scored.
        count: How many points to give.
        seed: Decides what is drawn at random.
    """

    network_type: type[Restorer]
    takes_batches = True
    clouds_on_cpu = 1  # at a time, so that their values stay in the cache

    def __init__(
        self,
        network: Any,
        weights: str = "unnamed",
        trained: TrainingSet | None = None,
        count: int = 1024,
        seed: int = 0,
    ) -> None:
        require(
            isinstance(count, int) and isinstance(seed, int) and count > 5 and seed >= 0,
            f"{type(self).__name__} needs whole numbers count > 5 and seed >= 0",
        )
        self.network, self.trained = network, trained
        self.weights, self.count, self.seed = weights, count, seed

    @abstractmethod
    def restore(self, xyz: Tensor, kept: Tensor) -> Tensor:
        """(B, count, 3) points for (B, N, 3) ones, whose first `kept`, (B, 1), are inliers."""

    def apply(self, batch: Batch) -> Batch:
        xyz = batch["points"]
        require(
            xyz.shape[2] == 3,
            f"{type(self).__name__} makes new points, which would have no channels beyond xyz",
        )
        self.network.to(xyz.device)
        xyz = xyz[:, fixed_permutation(xyz.shape[1], self.seed).to(xyz.device)].float()
        inliers = SOR().inliers(xyz)
        xyz, kept = gather(xyz, argsort((~inliers).float())), inliers.sum(1, keepdim=True)
        size = self.clouds_on_cpu if xyz.is_cpu else len(xyz)
        restored = torch.cat(list(map(self.restore, xyz.split(size), kept.split(size))))
        return with_new_points(batch, restored, kept.new_full(restored.shape[:2], -1))

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in vars(self).items() if k not in ("network", "trained"))
        return f"{type(self).__name__}({', '.join(shown)})"


def check_unseen_by(defenses: Sequence[Any], dataset: CloudDataset) -> None:
    """Refuse to score clouds that the network of any of the defences was trained on."""
    for step in defenses:
        if isinstance(step, RestoringDefense) and step.trained is not None:
            origin = f"{dataset.place}, behind {step.weights}"
            step.trained.check_unseen(dataset.identities(), origin, dataset.is_published_test_set)


def _resized(xyz: Tensor, kept: Tensor, count: int) -> Tensor:
    """`count` of the inliers: the first, or whole copies and then the first."""
    return gather(xyz, torch.arange(count, device=xyz.device) % kept)


class DUPNet(RestoringDefense):
    """DUP-Net (Zhou et al. 2019): PU-Net upsamples 1,024 inliers to 4,096 points.

    The first `count` of those are given. IF-Defense's evaluator, too, keeps 1,024.
    """

    network_type = PUNet

    def __init__(self, network: Any, **options: Any) -> None:
        super().__init__(network, **options)
        most = PUNet.upsampling * _INPUT_POINTS
        require(self.count <= most, f"DUPNet gives at most {most} points, not {self.count}")

    def restore(self, xyz: Tensor, kept: Tensor) -> Tensor:
        xyz = _resized(xyz, kept, _INPUT_POINTS)
        center, radius = unit_ball_frame(xyz)
        restored = self.network.restore((xyz - center) / radius, -(-self.count // _INPUT_POINTS))
        return restored[:, : self.count] * radius + center


class SORAE(RestoringDefense):
    """SOR-AE: an auto-encoder draws the inliers anew. Too few of its points repeat."""

    network_type, clouds_on_cpu = PatchAutoEncoder, 32

    def restore(self, xyz: Tensor, kept: Tensor) -> Tensor:
        xyz = _resized(xyz, kept, xyz.shape[1])
        center, radius = unit_ball_frame(xyz)
        restored = self.network.restore((xyz - center) / radius)
        restored = _resized(restored, torch.full_like(kept, restored.shape[1]), self.count)
        return restored * radius + center


_SURFACE_OCCUPANCY, _START_NOISE = 0.2, 0.01
_REPULSION, _REPELLED, _REPULSION_REACH, _REPULSION_WIDTH = 500, 5, 0.07, 0.03
_ATTACKERS_SHARE, _ATTACKERS_HASTE, _FOLLOWED = 8, 4, 16


class IFDefense(RestoringDefense):
    """IF-Defense (Wu et al. 2020) in its ConvONet-Opt form.

    Points drawn from the inliers descend to the surface of the shape that an occupancy network
    sees in them, and repel each other.

    Args:
        network: An `OccupancyNetwork`.
        steps, rate: Adam's.
        **options: Those of `RestoringDefense`.
    """

    network_type, clouds_on_cpu = OccupancyNetwork, 16

    def __init__(self, network: Any, steps: int = 201, rate: float = 0.001, **options: Any) -> None:
        super().__init__(network, **options)
        require(
            isinstance(steps, int) and steps > 0 and rate > 0,
            "IFDefense needs a whole number steps > 0, and rate > 0",
        )
        self.steps, self.rate = steps, rate

    def for_attacker(self) -> "IFDefense":
        """A stand-in with fewer and longer steps, which an attack can afford at each of its own."""
        quick = copy.copy(self)
        quick.steps, quick.rate = -(-self.steps // _ATTACKERS_SHARE), self.rate * _ATTACKERS_HASTE
        return quick

    def restore(self, xyz: Tensor, kept: Tensor) -> Tensor:
        """For the gradient, each new point follows the mean of the inliers nearest to it.

        Only smooth changes pass the defence. A gradient by each point's own start is mostly noise.
        """
        points = self._on_surface(xyz.detach(), kept)
        if not xyz.requires_grad:
            return points
        inliers = _resized(xyz, kept, xyz.shape[1])
        index = knn(inliers.detach(), points, min(_FOLLOWED, xyz.shape[1]))[1]
        means = mean_over(inliers, index)
        return points + (means - means.detach())

    def _on_surface(self, xyz: Tensor, kept: Tensor) -> Tensor:
        origin, unit = self.network.frame(_resized(xyz, kept, xyz.shape[1]))
        xyz = (xyz - origin) / unit
        planes = self.network.encode(_resized(xyz, kept, self.network.input_points))
        generator = torch.Generator().manual_seed(self.seed)
        picks = torch.randint(2**31, (self.count,), generator=generator).to(xyz.device) % kept
        noise = _START_NOISE * torch.randn(self.count, 3, generator=generator).to(xyz.device)
        start = (gather(xyz, picks) + noise).clamp(-HALF_SIDE, HALF_SIDE)
        return self._descended(start, planes) * unit + origin

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _descended(self, start: Tensor, planes: Tensor) -> Tensor:
        points, planes = start.clone().requires_grad_(), planes.detach().clone()
        optimizer = torch.optim.Adam([points], self.rate)
        target = torch.full_like(points[..., 0], _SURFACE_OCCUPANCY)
        for _ in range(self.steps):
            logits = self.network.decode(planes, points)
            misfit = F.binary_cross_entropy_with_logits(logits, target, reduction="sum")
            (points.grad,) = torch.autograd.grad(
                misfit + _REPULSION * _crowding(points).sum(), points
            )
            optimizer.step()
        return points.detach()


def _crowding(points: Tensor) -> Tensor:
    """(B,): IF-Defense's repulsion term."""
    squared = knn(points, points, _REPELLED + 1)[0][..., 1:].clamp_min(1e-12)
    # Past this, the exponential would be a denormal number, on which a CPU is very slow.
    closeness = (squared / -(_REPULSION_WIDTH**2)).clamp_min(-40).exp()
    return ((_REPULSION_REACH - squared.sqrt()) * closeness).mean((1, 2))


RESTORING_DEFENSES: dict[str, Any] = {
    kind.network_type.defense: kind for kind in (DUPNet, SORAE, IFDefense)
}
