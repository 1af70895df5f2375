"""The test transforms of the RSMix paper's robustness test (its Table 7)."""

import math
from collections.abc import Callable, Iterator

import torch

from ..batch import Batch, rotate_clouds, take_points, with_xyz, xyz_of
from ..geometry.draws import Draws

Perturbation = Callable[[Batch, Draws], Batch]


def _jitter(deviation: float) -> Perturbation:
    return lambda b, draws: with_xyz(
        b, xyz_of(b) + draws.normal(*xyz_of(b).shape, deviation=deviation)
    )


def _turn(axis: str, degrees: int) -> Perturbation:
    angles = torch.zeros(1, 3)
    angles[0, "xyz".index(axis)] = math.radians(degrees)
    return lambda b, _: rotate_clouds(b, angles)


def _scale(factor: float) -> Perturbation:
    return lambda b, _: with_xyz(b, xyz_of(b) * factor)


def _drop_a_fifth(batch: Batch, draws: Draws) -> Batch:
    clouds, count, _ = batch["points"].shape
    return take_points(batch, draws.permutations(clouds, count)[:, count // 5 :])


PERTURBATIONS: dict[str, Perturbation] = {
    **{f"jitter {deviation}": _jitter(deviation) for deviation in (0.01, 0.05)},
    **{
        f"{axis} {degrees} degrees": _turn(axis, degrees) for degrees in (90, 180) for axis in "xyz"
    },
    **{f"scale {factor}": _scale(factor) for factor in (0.6, 1.4, 2.0)},
    "drop 0.2": _drop_a_fifth,
}


def perturbed(clean: Batch) -> Iterator[tuple[str, Batch]]:
    draws = Draws(clean["points"], torch.Generator().manual_seed(0))
    return ((name, perturb(clean, draws)) for name, perturb in PERTURBATIONS.items())
