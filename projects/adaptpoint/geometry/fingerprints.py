"""Recognises a cloud by its points, whatever their file format, order, units or place."""

import numpy as np
import torch
from torch import Tensor

WIDTH = 9  # the number of points, then the cloud's mean of eight plane waves
# Part of the checkpoint format. The directions and phases are arbitrary, but share no symmetry.
_WAVES = (
    (2.9, 0.7, -1.3), (-0.8, 3.1, 1.1), (1.2, -0.9, 3.0), (2.3, 2.6, 0.4),
    (-2.7, 0.5, 2.4), (0.3, -2.5, -2.8), (3.6, -2.1, 1.7), (-1.6, -3.7, 2.2),
)  # fmt: skip
_PHASES = (0.3, 1.1, 1.9, 2.7, 3.5, 4.3, 5.1, 5.9)
_POINTS_AT_ONCE = 2**16
# Over √points. Two samplings of one surface differ by about 1 / √points in each wave, and rounding
# every coordinate by a hundredth of the cloud's size changes a wave by about this much.
_TOLERANCE = 0.02
_FAR = 30  # times the median distance from the middle


def fingerprints(xyz: Tensor) -> Tensor:
    """The (B, 9) float32 fingerprints of (B, N, 3) clouds."""
    clouds_at_once = max(1, _POINTS_AT_ONCE // xyz.shape[1])
    return torch.cat([_fingerprints(some) for some in xyz.split(clouds_at_once)])


def _fingerprints(xyz: Tensor) -> Tensor:
    count = xyz.shape[1]
    pieces = xyz.split(_POINTS_AT_ONCE, 1)
    center = sum(piece.double().sum(1, keepdim=True) for piece in pieces) / count
    offsets = [(piece - center).float() for piece in pieces]
    squares = torch.stack([piece.square().sum((1, 2)) for piece in offsets]).sum(0)
    waves = torch.tensor(_WAVES) / (squares / count).sqrt().clamp_min(1e-30)[:, None, None]
    phases = torch.tensor(_PHASES)[:, None]
    sums = torch.stack([(waves @ piece.mT).add_(phases).cos_().sum(2) for piece in offsets]).sum(0)
    return torch.cat([torch.full((len(xyz), 1), float(count)), sums / count], 1)


def scan_fingerprint(xyz: Tensor) -> Tensor:
    """The (9,) fingerprint of an (N, 3) scan, less its zero rows and its far strays.

    Those would shrink the object to a dot, and make different scans look alike.
    """
    points = xyz.numpy()
    measured = (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)
    points = points if measured.all() else points[measured]
    some = points[:: len(points) // 512 + 1]
    middle = np.median(some, 0)
    reach = _FAR * np.median(np.abs(some - middle).max(1))
    if (
        reach > 0
        and (points.max(0) - middle > reach).any() | (middle - points.min(0) > reach).any()
    ):
        points = points[(np.abs(points - middle) <= reach).all(1)]
    return fingerprints(torch.from_numpy(points)[None])[0]


def find_twins(prints: Tensor, known: Tensor) -> list[int]:
    """For each of (n, 9) fingerprints, the first of (m, 9) `known` ones that matches, or −1."""
    wanted, offered = prints.numpy(), known.numpy()
    tolerances = _TOLERANCE / np.sqrt(wanted[:, 0]) + 1e-5
    order = np.argsort(offered[:, 1], kind="stable")
    ranked = offered[order]
    starts = np.searchsorted(ranked[:, 1], wanted[:, 1] - tolerances, "left")
    stops = np.searchsorted(ranked[:, 1], wanted[:, 1] + tolerances, "right")
    twins = []
    for row, tolerance, start, stop in zip(wanted, tolerances, starts, stops, strict=True):
        matches = order[start:stop][(np.abs(ranked[start:stop] - row) <= tolerance).all(1)]
        twins.append(int(matches.min()) if len(matches) else -1)
    return twins
