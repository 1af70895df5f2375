"""How far attacked (B, M, 3) clouds are from clean (B, N, 3) ones. Each gives (B,) values."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops import knn


def frobenius(attacked: Tensor, clean: Tensor) -> Tensor:
    return torch.linalg.vector_norm(attacked - clean, dim=(1, 2))


def chamfer(attacked: Tensor, clean: Tensor) -> Tensor:
    """One-way and squared."""
    return knn(clean, attacked, 1)[0].mean((1, 2))


def hausdorff(attacked: Tensor, clean: Tensor) -> Tensor:
    """One-way and squared."""
    return knn(clean, attacked, 1)[0].amax((1, 2))


def outlier_spread(xyz: Tensor, neighbors: int = 5, deviations: float = 1.05) -> Tensor:
    """The kNN attack's smoothness term: how far the unusually isolated points are from the rest."""
    spread = knn(xyz, xyz, neighbors + 1)[0][..., 1:].mean(2)
    deviation, mean = torch.std_mean(spread.detach(), 1, keepdim=True)
    return (spread * (spread > mean + deviations * deviation)).mean(1)


def within(displacements: Tensor, length: float) -> Tensor:
    """Shorten each point's displacement to at most `length`."""
    return displacements * (length / displacements.norm(dim=-1, keepdim=True).clamp_min(length))


def ascended(xyz: Tensor, gradient: Tensor, length: float, clean: Tensor, reach: float) -> Tensor:
    """Move each point by `length` along its gradient, but keep it within `reach` of `clean`."""
    return clean + within(xyz.detach() + length * F.normalize(gradient, dim=-1) - clean, reach)
