"""The fifteen corruptions of ModelNet40-C (Sun et al. 2022), for y-up clouds in the unit ball.

Each takes (B, N, 3) clouds, a severity from 1 to 5 and the draws. Counts are the benchmark's for
1,024 points, and a smaller cloud loses or gains the same share. Most end by fitting the cloud to
the cube [−1, 1]³, as the benchmark does, which enlarges it. Occlusion and LiDAR are computed from
the points, where the benchmark casts rays at meshes, and their severity picks a direction.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..ops import argsort, gather, without_autocast
from . import frames, views
from .corruptions import ADDED, Corrupted, Warped
from .draws import Draws

_BENCHMARK_POINTS = 1024
_STEP = 0.01  # of the central differences that give a distortion's slopes
_LATTICE = 5  # nodes along each axis
_CLOUDS_AT_ONCE = 4  # so that every point's weight for every node stays in cache


def occlusion(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    xyz = _boxed(xyz)
    elevation = draws.uniform(len(xyz), 1, low=math.radians(30), high=math.radians(60))
    cameras = views.camera_positions(3, _azimuths(len(xyz), severity, draws), elevation)
    source = _drawn_from(views.visible(xyz, cameras), xyz.shape[1], draws)
    return Corrupted(_boxed(gather(xyz, source)), source)


def lidar(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    xyz, azimuth = _boxed(xyz), _azimuths(len(xyz), severity, draws)
    cameras = views.camera_positions(5, azimuth, torch.full_like(azimuth, math.radians(22.5)))
    moved, hit = views.scan_lines(xyz, cameras, views.visible(xyz, cameras))
    source = _drawn_from(hit, max(1, xyz.shape[1] * 3 // 4), draws, distinct_first=False)
    return Corrupted(gather(moved, source), source)


def density_inc(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Patches keep all of their points, and the rest of the cloud is drawn at half density.

    The benchmark gives 1,024 of 2,048 points. A smaller cloud likewise gives half of its own.
    """
    count = xyz.shape[1]
    patch = 100 * min(count, 2 * _BENCHMARK_POINTS) // (2 * _BENCHMARK_POINTS)
    taken, rest = _take_patches(xyz, severity, patch, patch, draws)
    missing = max(1, count // 2) - taken.shape[1]
    filling = rest.gather(1, draws.integers(len(xyz), missing, below=rest.shape[1]))
    return _selected(xyz, torch.cat([taken, filling], 1))


def density(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    patch, removed = _scaled(100, xyz), _scaled(75, xyz)
    return _selected(xyz, _take_patches(xyz, severity, patch, removed, draws)[1])


def cutout(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    patches, patch = (2, 3, 5, 7, 10)[severity - 1], _scaled(30, xyz)
    return _selected(xyz, _take_patches(xyz, patches, patch, patch, draws)[1])


def uniform(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    return Corrupted(_boxed(xyz + draws.within(*xyz.shape, limit=0.01 * severity)))


def gaussian(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    noise = draws.normal(*xyz.shape, deviation=0.005 * (severity + 1))
    return Corrupted((xyz + noise).clamp_(-1, 1))


def impulse(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    total = _scaled((34, 40, 51, 68, 102)[severity - 1], xyz)
    chosen = draws.permutations(*xyz.shape[:2])[:, :total, None].expand(-1, -1, 3)
    return Corrupted(_boxed(xyz.scatter_add(1, chosen, 0.1 * _signs(draws, len(xyz), total, 3))))


def upsampling(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    total = _scaled(_BENCHMARK_POINTS // (6 - severity), xyz)
    copies = gather(xyz, draws.permutations(*xyz.shape[:2])[:, :total])
    return _appended(xyz, copies + draws.within(*copies.shape, limit=0.05))


def background(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    total = _scaled((22, 25, 29, 34, 51)[severity - 1], xyz)
    return _appended(xyz, draws.within(len(xyz), total, 3, limit=1))


def rotation(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    middle = (2.5, 5, 7.5, 10, 15)[severity - 1]
    degrees = draws.uniform(len(xyz), 3, low=middle - 2.5, high=middle + 2.5)
    angles = (degrees * _signs(draws, len(xyz), 3)).deg2rad()
    return _mapped(xyz, frames.euler_rotation(-angles).mT)  # Rx Ry Rz


def shear(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    amounts = 0.05 * draws.uniform(len(xyz), 3, 3, low=severity - 1, high=severity + 1)
    sheared = xyz.new_tensor([[0, 0, 1], [1, 0, 1], [1, 0, 0]])
    identity = torch.eye(3, dtype=xyz.dtype, device=xyz.device)
    return _mapped(xyz, identity + sheared * amounts * _signs(draws, len(xyz), 3, 3))


def distortion(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Free-form deformation."""
    offsets = draws.within(len(xyz), _LATTICE**3, 3, limit=0.2 * severity)
    return _displaced(xyz, _bernstein_weights, offsets)


def distortion_rbf(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    return _interpolated(xyz, severity, draws, torch.sqrt)


def distortion_rbf_inv(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    return _interpolated(xyz, severity, draws, torch.rsqrt)


def _boxed(xyz: Tensor) -> Tensor:
    rows = xyz.mT.contiguous()
    low, high = rows.amin(2, keepdim=True), rows.amax(2, keepdim=True)
    half = (high - low).amax(1, keepdim=True).clamp_min(torch.finfo(xyz.dtype).tiny) / 2
    return ((rows - (low + high) / 2) / half).mT.contiguous()


def _scaled(points: int, xyz: Tensor) -> int:
    return points * min(xyz.shape[1], _BENCHMARK_POINTS) // _BENCHMARK_POINTS


def _signs(draws: Draws, *shape: int) -> Tensor:
    return (2 * draws.integers(*shape, below=2) - 1).to(draws.dtype)


def _azimuths(count: int, severity: int, draws: Draws) -> Tensor:
    return (72 * severity + draws.within(count, 1, limit=36)).deg2rad()


def _every_row(xyz: Tensor) -> Tensor:
    return torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), -1)


def _selected(xyz: Tensor, source: Tensor) -> Corrupted:
    return Corrupted(gather(xyz, source), source)


def _appended(xyz: Tensor, added: Tensor) -> Corrupted:
    source = torch.nn.functional.pad(_every_row(xyz), (0, added.shape[1]), value=ADDED)
    return Corrupted(_boxed(torch.cat([xyz, added], 1)), source)


def _mapped(xyz: Tensor, matrices: Tensor) -> Corrupted:
    with without_autocast(xyz):
        return Warped(_boxed(xyz @ matrices), lambda: matrices[:, None])


def _drawn_from(allowed: Tensor, count: int, draws: Draws, distinct_first: bool = True) -> Tensor:
    """(B, count) rows drawn with replacement, after each has come once if `distinct_first`."""
    shuffled = argsort(draws.uniform(*allowed.shape).masked_fill_(~allowed, 2))
    available = allowed.sum(1, keepdim=True)
    slots = draws.integers(len(allowed), count, below=2**31) % available
    if distinct_first:
        rising = torch.arange(count, device=allowed.device)
        slots = rising.where(rising < available, slots)
    return shuffled.gather(1, slots)


def _take_patches(
    xyz: Tensor, patches: int, size: int, taken_from_each: int, draws: Draws
) -> tuple[Tensor, Tensor]:
    """Again and again, takes some of a random survivor's `size` nearest survivors.

    Returns the rows taken, and the surviving rows in their first order.
    """
    rest, taken = _every_row(xyz), []
    for _ in range(patches):
        survivors = gather(xyz, rest)
        center = gather(survivors, draws.integers(len(xyz), 1, below=rest.shape[1]))
        x, y, z = (survivors - center).square_().unbind(2)
        patch = argsort(x + y + z)[:, :size]
        if taken_from_each < size:
            patch = patch.gather(1, draws.permutations(len(xyz), size)[:, :taken_from_each])
        taken.append(rest.gather(1, patch))
        survives = torch.ones_like(rest, dtype=torch.bool).scatter_(1, patch, False)
        rest = rest[survives].view(len(xyz), -1)
    return torch.cat(taken, 1), rest


def _displaced(xyz: Tensor, weights: Callable[[Tensor], Tensor], values: Tensor) -> Corrupted:
    """Moves each point by the sum of (B, K, 3) `values` under its `weights`, (B, K, N)."""

    def moved(points: Tensor) -> Tensor:
        pairs = zip(points.split(_CLOUDS_AT_ONCE), values.split(_CLOUDS_AT_ONCE), strict=True)
        with without_autocast(points):
            return points + torch.cat([theirs.mT @ weights(clouds) for clouds, theirs in pairs]).mT

    def jacobian() -> Tensor:
        steps = _STEP * torch.eye(3, dtype=xyz.dtype, device=xyz.device)
        return torch.stack([moved(xyz + step) - moved(xyz - step) for step in steps], 2) / (
            2 * _STEP
        )

    return Warped(_boxed(moved(xyz)), jacobian)


def _over_lattice(along_axes: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combines (B, 3, 5, N) terms, one for each axis and step, into (B, 125, N) for the nodes."""
    x, y, z = along_axes.unbind(1)
    in_plane = combine(x[:, :, None], y[:, None]).flatten(1, 2)
    return combine(in_plane[:, :, None], z[:, None]).flatten(1, 2)


def _bernstein_weights(xyz: Tensor) -> Tensor:
    place, degree = (xyz.mT.contiguous() + 1) / 2, _LATTICE - 1
    terms = [math.comb(degree, i) * place**i * (1 - place) ** (degree - i) for i in range(_LATTICE)]
    return _over_lattice(torch.stack(terms, 2), torch.mul)


def _radial_basis(xyz: Tensor, kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """(B, 129, N): the kernel at each node, and then the affine terms."""
    rows = xyz.mT.contiguous()
    steps = torch.linspace(-1, 1, _LATTICE, dtype=xyz.dtype, device=xyz.device)
    squared = _over_lattice((rows[:, :, None] - steps[:, None]).square(), torch.add)
    return torch.cat([kernel(squared.add_(0.25)), torch.ones_like(rows[:, :1]), rows], 1)


@functools.cache
def _interpolator(kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """The (129, 125) map from the nodes' offsets to the coefficients that reproduce them."""
    steps = torch.linspace(-1, 1, _LATTICE, dtype=torch.float64)
    basis = _radial_basis(torch.cartesian_prod(steps, steps, steps)[None], kernel)[0]
    side_conditions = torch.nn.functional.pad(basis[-4:], (0, 4))
    return torch.cat([basis.T, side_conditions]).inverse()[:, :-4]


def _interpolated(
    xyz: Tensor, severity: int, draws: Draws, kernel: Callable[[Tensor], Tensor]
) -> Corrupted:
    alpha, gamma = draws.within(2, len(xyz), _LATTICE**3, limit=math.pi)
    directions = [alpha.cos() * gamma.sin(), alpha.sin() * gamma.sin(), gamma.cos()]
    offsets = 0.025 * severity * torch.stack(directions, 2)
    with without_autocast(xyz):
        coefficients = _interpolator(kernel).to(xyz) @ offsets
    return _displaced(xyz, functools.partial(_radial_basis, kernel=kernel), coefficients)


# In the order of the paper's tables: five each of density, noise and transformation.
SENSOR_CORRUPTIONS: dict[str, Callable[[Tensor, int, Draws], Corrupted]] = {
    corruption.__name__: corruption
    for corruption in (
        *(occlusion, lidar, density_inc, density, cutout),
        *(uniform, gaussian, impulse, upsampling, background),
        *(rotation, shear, distortion, distortion_rbf, distortion_rbf_inv),
    )
}
