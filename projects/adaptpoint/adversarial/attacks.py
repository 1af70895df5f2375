"""White-box attacks on clouds in the unit ball, with the settings of IF-Defense (Wu et al. 2020).

An attack is called with a victim, which maps (B, N, 3) clouds to logits, and the clouds with their
true and their target labels. No cloud's result depends on the rest of its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import require
from ..ops import gather
from . import distances

Victim = Callable[[Tensor], Tensor]


def lag(logits: Tensor, classes: Tensor) -> Tensor:
    """(B,): how far the logit of each cloud's class in `classes` is behind the best other."""
    others = logits.scatter(1, classes[:, None], -torch.inf).amax(1)
    return others - logits.gather(1, classes[:, None])[:, 0]


def margin_loss(logits: Tensor, targets: Tensor, confidence: float = 0) -> Tensor:
    """How far the target's logit is from leading all others by `confidence`."""
    return (lag(logits, targets) + confidence).clamp_min(0)


def loss_gradient(victim: Victim, xyz: Tensor, labels: Tensor) -> Tensor:
    xyz = xyz.detach().requires_grad_()
    return torch.autograd.grad(F.cross_entropy(victim(xyz), labels, reduction="sum"), xyz)[0]


def _descend(optimizer: torch.optim.Optimizer, points: Tensor, losses: Tensor) -> None:
    (points.grad,) = torch.autograd.grad(losses.sum(), points)
    optimizer.step()


def _nudged(xyz: Tensor) -> Tensor:
    """A distance has no gradient at zero."""
    return (xyz + 1e-7 * torch.randn_like(xyz)).requires_grad_()


@dataclass(frozen=True)
class Attack:
    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        """(B,): the size of the change, in the attack's own measure."""
        raise NotImplementedError

    def with_options(self, **options: float) -> "Attack":
        """The same attack with other values for some of its numbers."""
        kinds = {field.name: field.type for field in fields(self) if field.type in (int, float)}
        for name, value in options.items():
            require(name in kinds, f"has no option {name}, only {', '.join(kinds)}")
            require(kinds[name] is float or isinstance(value, int), f"{name} is a whole number")
            require(value > 0 or (name, value) == ("confidence", 0), f"{name} must be positive")
        return replace(self, **options)

    is_targeted = True


@dataclass(frozen=True)
class _WeightSearch(Attack):
    """Minimises margin + w · distance, bisecting each cloud's w by rounds (Xiang et al. 2019)."""

    weight: float = 10
    largest_weight: float = 80
    rounds: int = 10
    steps: int = 500
    rate: float = 0.01

    def search(
        self, victim: Victim, start: Tensor, fixed: Tensor, clean: Tensor, targets: Tensor
    ) -> Tensor:
        """Optimise the points `start`, which follow the `fixed` ones."""
        weight = clean.new_full((len(clean),), self.weight)
        lower, upper = torch.zeros_like(weight), torch.full_like(weight, self.largest_weight)
        best, least = torch.cat([fixed, start], 1), torch.full_like(weight, torch.inf)
        for _ in range(self.rounds):
            points, improved = _nudged(start), torch.zeros_like(weight, dtype=torch.bool)
            optimizer = torch.optim.Adam([points], self.rate)
            for _ in range(self.steps):
                cloud = torch.cat([fixed, points], 1)
                logits, distance = victim(cloud), self.distance(cloud, clean)
                better = (logits.argmax(1) == targets) & (distance <= least)
                # Until its target is hit, a cloud's best is its latest.
                best = cloud.detach().where((better | least.isinf())[:, None, None], best)
                least, improved = distance.detach().where(better, least), improved | better
                _descend(optimizer, points, margin_loss(logits, targets) + weight * distance)
            lower, upper = weight.where(improved, lower), upper.where(improved, weight)
            weight = (lower + upper) / 2
        return best


@dataclass(frozen=True)
class PerturbAttack(_WeightSearch):
    """Moves every point, as little as it can in the Frobenius norm."""

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        return distances.frobenius(attacked, clean)

    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        return self.search(victim, xyz, xyz[:, :0], xyz, targets)


@dataclass(frozen=True)
class AddAttack(_WeightSearch):
    """Appends `count` points near the surface, by their "chamfer" or "hausdorff" `measure`."""

    measure: str = "chamfer"
    count: int = 512

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        measure = {"chamfer": distances.chamfer, "hausdorff": distances.hausdorff}[self.measure]
        return measure(attacked[:, clean.shape[1] :], clean)

    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        influence = loss_gradient(victim, xyz, targets).norm(dim=2)
        critical = gather(xyz, influence.topk(min(self.count, xyz.shape[1])).indices)
        return self.search(victim, critical, xyz, xyz, targets)


@dataclass(frozen=True)
class KNNAttack(Attack):
    """Moves each point by at most `reach`, keeping the surface smooth (Tsai et al. 2020)."""

    steps: int = 2500
    rate: float = 0.001
    confidence: float = 15
    reach: float = 0.1

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        return distances.chamfer(attacked, clean)

    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        points = _nudged(xyz)
        optimizer = torch.optim.Adam([points], self.rate)
        for _ in range(self.steps):
            roughness = 5 * self.distance(points, xyz) + 3 * distances.outlier_spread(points)
            margin = margin_loss(victim(points), targets, self.confidence)
            _descend(optimizer, points, margin + xyz.shape[1] * roughness)
            with torch.no_grad():
                points.copy_(xyz + distances.within(points - xyz, self.reach))
        return points.detach()


@dataclass(frozen=True)
class PGDAttack(Attack):
    """Projected gradient ascent towards any wrong class, moving each point by at most `reach`.

    It gives the step at which the true class lagged most. A few steps do, so it is the attack that
    a costly defence can be put under.
    """

    steps: int = 50
    reach: float = 0.05
    is_targeted = False

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        return distances.chamfer(attacked, clean)

    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        points, worst, most = xyz, xyz, xyz.new_full((len(xyz),), -torch.inf)
        length = 2.5 * self.reach / self.steps
        for step in range(self.steps + 1):
            points = points.detach().requires_grad_(step < self.steps)
            lags = lag(victim(points), labels)
            worst = points.detach().where((lags > most)[:, None, None], worst)
            most = most.maximum(lags.detach())
            if step < self.steps:
                (gradient,) = torch.autograd.grad(lags.sum(), points)
                points = distances.ascended(points, gradient, length, xyz, self.reach)
        return worst


@dataclass(frozen=True)
class DropAttack(Attack):
    """Removes the `count` most salient points, `at_once` at a time (Zheng et al. 2019)."""

    count: int = 100
    at_once: int = 5
    is_targeted = False

    def distance(self, attacked: Tensor, clean: Tensor) -> Tensor:
        """From the clean cloud to what is left of it."""
        return distances.chamfer(clean, attacked)

    def __call__(self, victim: Victim, xyz: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        left = xyz.shape[1] - self.count
        require(left > 0, f"cannot drop {self.count} of {xyz.shape[1]} points")
        while xyz.shape[1] > left:
            order = saliency(victim, xyz, labels).argsort(dim=1, stable=True)
            xyz = gather(xyz, order[:, : max(xyz.shape[1] - self.at_once, left)])
        return xyz


def saliency(victim: Victim, xyz: Tensor, labels: Tensor) -> Tensor:
    """(B, N): how fast the loss rises as a point is drawn in to the cloud's median."""
    offsets = xyz - xyz.median(1, keepdim=True).values
    return -offsets.norm(dim=2) * (offsets * loss_gradient(victim, xyz, labels)).sum(2)


ATTACKS: dict[str, Attack] = {
    "perturb": PerturbAttack(),
    "add-cd": AddAttack(5000, 40000, measure="chamfer"),
    "add-hd": AddAttack(200, 900, measure="hausdorff"),
    "knn": KNNAttack(),
    "drop-100": DropAttack(100),
    "drop-200": DropAttack(200),
    "pgd": PGDAttack(),
}
PAPERS_ATTACKS = tuple(name for name in ATTACKS if name != "pgd")  # the columns of Table 5
