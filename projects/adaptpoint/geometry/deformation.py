"""Smooth local deformation: PointWOLF draws its parameters and AdaptPoint predicts them."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import without_autocast
from .draws import Draws
from .frames import euler_rotation, normalize


class Deformation(NamedTuple):
    """One affine map around each of M anchors. Every field is (B, M, 3).

    Args:
        anchors: their positions.
        angles: Euler angles in radians, as `frames.euler_rotation` takes them.
        scales: a factor for each axis.
        shifts: a move along each axis.
    """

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
    stretched_axes, moved_axes = axes * stretches, axes * moves
    return Deformation(
        anchors, angles * turns, 1 + (scales - 1) * stretched_axes, shifts * moved_axes
    )


def deform(xyz: Tensor, deformation: Deformation, axes: Tensor, bandwidth: float) -> Tensor:
    """Blend the anchors' maps by kernel regression, and normalise the result.

    Anchor a maps p to (p − a) R S + t + a and weighs exp(−‖p − a‖² / 2σ²).

    Args:
        xyz: (B, N, 3) positions.
        deformation: the maps of M anchors.
        axes: (B, 1, 3) ones for the axes along which that distance counts, and zeros.
        bandwidth: σ.

    Returns:
        (B, N, 3) positions in the unit ball.
    """
    with without_autocast(xyz):
        _, moved, weights = _local_maps(xyz, deformation, axes, bandwidth)
        return normalize((moved * weights).sum(1).mT)


def _local_maps(
    xyz: Tensor, deformation: Deformation, axes: Tensor, bandwidth: float
) -> tuple[Tensor, Tensor, Tensor]:
    """For each anchor: the (B, M, 4, 3) slopes of its map and of its weight's logit, where it puts
    the points (B, M, 3, N), and its (B, M, 1, N) weights."""
    anchors, angles, scales, shifts = deformation
    matrices = (euler_rotation(angles) * scales[..., None, :]).mT
    offsets = shifts + anchors - (matrices * anchors[..., None, :]).sum(-1)
    # ‖p‖² cancels in the softmax, so the weights' logits are affine in p, like the maps.
    pull = anchors * axes / bandwidth**2
    slopes = torch.cat([matrices, pull[..., None, :]], 2)
    intercepts = torch.cat([offsets, (pull * anchors).sum(-1, keepdim=True) / -2], 2)
    mapped = intercepts.flatten(1)[..., None].baddbmm(slopes.flatten(1, 2), xyz.mT)
    moved, logits = mapped.unflatten(1, (-1, 4)).split([3, 1], 2)
    return slopes, moved, logits.softmax(1)


class Warp(NamedTuple):
    """The arguments of `deform`, kept so that normals can follow the positions."""

    xyz: Tensor
    deformation: Deformation
    axes: Tensor
    bandwidth: float

    def deformed(self) -> Tensor:
        """The (B, N, 3) new positions."""
        return deform(*self)

    def jacobian(self) -> Tensor:
        """(B, N, 3, 3): a small step d from each point becomes `d @ jacobian`, up to a scale."""
        with without_autocast(self.xyz):
            slopes, moved, weights = _local_maps(*self)
            from_blend = moved - (moved * weights).sum(1, keepdim=True)
            of_maps = torch.einsum("bmn,bmji->bnij", weights[:, :, 0], slopes[:, :, :3])
            of_weights = torch.einsum("bmi,bmjn->bnij", slopes[:, :, 3], from_blend * weights)
            return of_maps + of_weights


def random_warp(xyz: Tensor, deformation: Deformation, draws: Draws, bandwidth: float) -> Warp:
    """Make the draws that PointWOLF and AdaptPoint share: `thin_out`, and the kernel's axes."""
    return Warp(xyz, thin_out(deformation, draws), draws.axes(len(xyz), 1), bandwidth)
