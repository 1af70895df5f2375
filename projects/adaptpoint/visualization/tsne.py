"""Exact t-SNE (van der Maaten and Hinton 2008), for up to a few thousand rows."""

import math

import torch
from torch import Tensor

_STEPS, _EARLY_STEPS, _EXAGGERATION = 300, 75, 6


def tsne(features: Tensor, perplexity: float = 30) -> Tensor:
    """(n, 2) places for (n, C) features. It starts from their principal axes, and draws nothing."""
    centered = (features - features.mean(0)).float()
    count = len(centered)
    affinities = _affinities(centered, max(1, min(perplexity, (count - 1) / 3)))
    places = torch.zeros(count, 2)
    principal = centered @ torch.linalg.svd(centered, full_matrices=False).Vh[:2].T
    places[:, : principal.shape[1]] = 1e-2 * principal / principal[:, 0].norm().clamp_min(1e-12)
    velocity, rate = torch.zeros_like(places), max(count / _EXAGGERATION, 10)
    for step in range(_STEPS):
        is_early = step < _EARLY_STEPS
        norms = places.square().sum(1)
        kernel = torch.addmm(1 + norms[:, None] + norms, places, places.T, alpha=-2)
        kernel = kernel.clamp_min_(1).reciprocal_().fill_diagonal_(0)
        gain = _EXAGGERATION if is_early else 1
        pull = torch.add(affinities, kernel, alpha=-1 / (gain * float(kernel.sum()))).mul_(kernel)
        gradient = gain * (pull.sum(1, keepdim=True) * places - pull @ places)
        velocity = 0.8 * velocity - rate * (1 if is_early else 4) * gradient
        places = places + velocity
    return places


def _affinities(features: Tensor, perplexity: float) -> Tensor:
    """(n, n), symmetric and of sum 1. Each row's Gaussian is as wide as gives it the perplexity."""
    count = len(features)
    squared = torch.cdist(features, features).square().fill_diagonal_(math.inf)
    nearest, index = squared.topk(min(count - 1, round(3 * perplexity)), largest=False)
    nearest = (nearest - nearest[:, :1]) / nearest[:, -1:].clamp_min(1e-20)
    low, high = torch.full((count, 1), -5.0), torch.full((count, 1), 15.0)  # of log precisions
    for _ in range(20):
        middle = (low + high) / 2
        shares = (-nearest * middle.exp()).softmax(1)
        is_wide = torch.special.entr(shares).sum(1, keepdim=True) > math.log(perplexity)
        low, high = middle.where(is_wide, low), high.where(is_wide, middle)
    affinities = torch.zeros(count, count).scatter_(1, index, shares.where(shares > 1e-12, 0))
    return (affinities + affinities.T) / (2 * count)
