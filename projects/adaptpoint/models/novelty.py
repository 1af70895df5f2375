"""Distances between clouds in plain descriptors, each class with its own metric."""

import torch
from torch import Tensor

from ..geometry.descriptors import shape_descriptors

_MOST_EXAMPLES, _FOLDS = 64, 10
_PRIOR_CLOUDS = 5  # a class of this many clouds takes half its metric from all classes


def describe(points: Tensor) -> Tensor:
    """The shape's descriptors, and the mean of each further channel, such as size or intensity."""
    return torch.cat([shape_descriptors(points[..., :3].contiguous()), points.mean(1)[:, 3:]], 1)


def fit_groups(descriptors: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each of G labels, a (G, D, D) whitening and (G, K, D) examples whitened by it."""
    groups = [descriptors[labels == label] for label in labels.unique()]
    offsets = [group - group.mean(0) for group in groups]
    within = torch.cat(offsets)
    spread = within.square().mean(0).sqrt() + 0.1 * descriptors.std(0, correction=0) + 1e-3
    shared = _whitening(within / spread, prior=max(within.shape[1], len(within) // 10))
    shared = shared / spread[:, None]
    whitening = torch.stack([shared @ _whitening(own @ shared, _PRIOR_CLOUDS) for own in offsets])
    rows = torch.arange(min(_MOST_EXAMPLES, max(map(len, groups))))
    return whitening, torch.stack([group[rows % len(group)] for group in groups]) @ whitening


def distances(descriptors: Tensor, whitening: Tensor, examples: Tensor) -> Tensor:
    """(B, G): from each cloud to the nearest example of each group."""
    offsets = (descriptors[None] @ whitening)[:, :, None] - examples[:, None]
    return offsets.square().sum(3).amin(2).sqrt().transpose(0, 1)


def held_out_distances(descriptors: Tensor, labels: Tensor) -> Tensor:
    """Each cloud's least distance, by metrics and to examples that leave it out."""
    least = torch.ones(len(labels))
    folds = labels.argsort(stable=True).argsort() % _FOLDS
    for fold in folds.unique() if len(folds) > 1 else ():
        rest = folds != fold
        groups = fit_groups(descriptors[rest], labels[rest])
        least[~rest] = distances(descriptors[~rest], *groups).amin(1)
    return least


def formless_clouds(count: int, size: int) -> list[Tensor]:
    """(count, size, 3) clouds of each kind that is no object: Gaussian noise, a filled box, ground.

    Noise lies close to any bushy class, and ground to any low one, so they have to be known.
    """
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator)

    noise = torch.randn(count, size, 3, generator=generator)
    ground = uniform(count, size, 3) * (1 - 0.6 * uniform(count, 1, 3))
    slopes, roughness = 0.1 * (uniform(count, 1, 2) - 0.5), 0.01 * uniform(count, 1) ** 2
    ground[..., 1] = (ground[..., ::2] * slopes).sum(2) + roughness * noise[..., 1]
    distinct = (size * (0.2 + uniform(count, 1))).long().clamp_min(1)  # small scans repeat points
    rows = (torch.arange(size) % distinct)[..., None].expand(-1, -1, 3)
    return [clouds.gather(1, rows) for clouds in (noise, uniform(count, size, 3), ground)]


def _whitening(offsets: Tensor, prior: int) -> Tensor:
    """Of a covariance that counts `prior` more clouds of unit variance."""
    scatter = offsets.T.double() @ offsets.double() + prior * torch.eye(offsets.shape[1])
    return torch.linalg.cholesky((scatter / (len(offsets) + prior)).inverse()).float()
