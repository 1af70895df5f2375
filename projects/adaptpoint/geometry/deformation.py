"""Smooth local deformation: PointWOLF draws its parameters and AdaptPoint predicts them."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import without_autocast
from .draws import Draws
from .frames import euler_rotation, normalize


class Deformation(NamedTuple):
    """One affine map around each anchor. Every field is (B, M, 3)."""

    anchors: Tensor
    angles: Tensor
    scales: Tensor
    shifts: Tensor


def thin_out(deformation: Deformation, draws: Draws) -> Deformation:
    """Switch each anchor's rotation, scaling and shift off with probability ½, and confine the
    last two to a random subset of the axes."""
    anchors, angles, scales, shifts = deformation
    turns, stretches, moves = draws.uniform(3, *anchors.shape[:2], 1) < 0.5
    axes = draws.axes(*anchors.shape[:2])
    return Deformation(
        anchors, angles * turns, 1 + (scales - 1) * stretches * axes, shifts * moves * axes
    )


def deform(xyz: Tensor, deformation: Deformation, axes: Tensor, bandwidth: float) -> Tensor:
    """Blend the anchors' maps by kernel regression, and normalise the result.

    Anchor a maps p to (p − a) R S + t + a and weighs exp(−‖p − a‖² / 2σ²), where σ is `bandwidth`
    and the distance counts only the (B, 1, 3) `axes` that are 1.
    """
    anchors, angles, scales, shifts = deformation
    with without_autocast(xyz):
        matrices = (euler_rotation(angles) * scales[..., None, :]).mT
        offsets = shifts + anchors - (matrices * anchors[..., None, :]).sum(-1)
        # ‖p‖² cancels in the softmax, so the weights' logits are affine in p, like the maps.
        pull = anchors * axes / bandwidth**2
        slopes = torch.cat([matrices, pull[..., None, :]], 2)
        intercepts = torch.cat([offsets, (pull * anchors).sum(-1, keepdim=True) / -2], 2)
        mapped = intercepts.flatten(1)[..., None].baddbmm(slopes.flatten(1, 2), xyz.mT)
        moved, logits = mapped.unflatten(1, (-1, 4)).split([3, 1], 2)
        return normalize((moved * logits.softmax(1)).sum(1).mT)


def deform_at_random(
    xyz: Tensor, deformation: Deformation, draws: Draws, bandwidth: float
) -> Tensor:
    """`deform` with the draws that PointWOLF and AdaptPoint share."""
    return deform(xyz, thin_out(deformation, draws), draws.axes(len(xyz), 1), bandwidth)
