"""Plain measures of a cloud's shape, which no training can bend."""

import torch
from torch import Tensor

from ..ops import gather, knn
from .frames import UP, normalize

_PROBES, _NEIGHBORS = 64, 12
_FLOOR = 1e-3  # under a logarithm, so that a perfect plane is not infinitely far from a rough one


def shape_descriptors(xyz: Tensor) -> Tensor:
    """Describe clouds, whatever their size, place and heading about the up axis.

    Args:
        xyz: (B, N, 3), y up. Texture is read at the first points, so those should be well spread.

    Returns:
        (B, 12): the proportions, the distribution of height, and the texture of the surface.
    """
    xyz = normalize(xyz)
    x, height, z = xyz[..., 0], xyz[..., UP], xyz[..., 2]
    xx, zz, xz, tall = (values.mean(1) for values in (x * x, z * z, x * z, height * height))
    gap = ((xx - zz).square() + 4 * xz.square()).sqrt()
    long, wide = (xx + zz + gap) / 2, (xx + zz - gap).clamp_min(0) / 2
    proportions = [(spread + _FLOOR).log() for spread in (long, wide, tall)]

    height = height / (tall[:, None] + 1e-9).sqrt()
    outward = (x * x + z * z) / ((xx + zz)[:, None] + 1e-9)
    profile = [height.pow(3).mean(1), (height.pow(4).mean(1) + 1).log(), (height * outward).mean(1)]
    return torch.stack([*proportions, *profile, *_texture(xyz)], 1)


def _texture(xyz: Tensor) -> list[Tensor]:
    """From invariants of each neighbourhood's covariance, since ONNX has no eigenvalues."""
    squared, index = knn(xyz, xyz[:, :_PROBES], min(_NEIGHBORS, int(xyz.shape[1])))
    near = gather(xyz, index)
    offsets = near - near.mean(2, keepdim=True)
    covariance = offsets.transpose(2, 3) @ offsets
    trace = covariance[..., 0, 0] + covariance[..., 1, 1] + covariance[..., 2, 2]
    shares = covariance / (trace[..., None, None] + 1e-12)
    a, b, c = shares.unbind(2)
    volume = 27 * (a * (b.roll(-1, 2) * c.roll(-2, 2) - b.roll(-2, 2) * c.roll(-1, 2))).sum(2)
    thinness, uprightness = shares.square().sum((2, 3)), shares[..., UP, UP]
    return [
        (squared[..., -1].mean(1) + _FLOOR).log(),
        volume.mean(1),
        thinness.mean(1),
        uprightness.mean(1),
        uprightness.square().mean(1),
        (volume.clamp_min(0) + 10 * _FLOOR).log().mean(1),
    ]
