"""Simple surfaces from which the built-in shapes are assembled. y is up."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
_SKIN = 0.015  # what lies this near a surface is inside, so that a sheet has an inside too


class Surface(NamedTuple):
    area: float
    sample: Callable[[np.random.Generator, int], Array]  # (count, 3) points, spread by area
    contains: Callable[[Array], Array]  # (Q,) flags for (Q, 3) places

    def at(self, x: float = 0, y: float = 0, z: float = 0) -> "Surface":
        return Surface(
            self.area,
            lambda rng, count: np.add(self.sample(rng, count), (x, y, z)),
            lambda places: self.contains(np.subtract(places, (x, y, z))),
        )

    def turned(self, axis: str, angle: float) -> "Surface":
        i, j = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
        matrix, cos, sin = np.eye(3), math.cos(angle), math.sin(angle)
        matrix[[i, i, j, j], [i, j, i, j]] = cos, sin, -sin, cos
        return Surface(
            self.area,
            lambda rng, count: self.sample(rng, count) @ matrix,
            lambda places: self.contains(places @ matrix.T),
        )


def box(width: float, height: float, depth: float) -> Surface:
    """Standing on the origin."""
    size = np.array([width, height, depth])
    faces = size.prod() / size

    def sample(rng: np.random.Generator, count: int) -> Array:
        points = rng.uniform(-0.5, 0.5, (count, 3))
        axes = rng.choice(3, count, p=faces / faces.sum())
        points[np.arange(count), axes] = rng.integers(0, 2, count) - 0.5
        return np.add(points, (0, 0.5, 0)) * size

    def contains(places: Array) -> Array:
        return (np.abs(np.subtract(places, (0, height / 2, 0))) < size / 2 + _SKIN).all(1)

    return Surface(2 * faces.sum(), sample, contains)


def lathe(radii: Sequence[float], heights: Sequence[float]) -> Surface:
    """The polyline through (radius, height) pairs, revolved about the y axis. No height falls."""
    r, y = np.array(radii, float), np.array(heights, float)
    areas = math.pi * (r[:-1] + r[1:]) * np.hypot(np.diff(r), np.diff(y))

    def sample(rng: np.random.Generator, count: int) -> Array:
        band = rng.choice(len(areas), count, p=areas / areas.sum())
        low, high, share = r[band], r[band + 1], rng.uniform(1e-9, 1, count)
        radius = np.sqrt(low**2 + share * (high**2 - low**2))
        along = share * (low + high) / (low + radius)
        angle = rng.uniform(0, 2 * math.pi, count)
        up = y[band] + along * (y[band + 1] - y[band])
        return np.stack([radius * np.cos(angle), up, radius * np.sin(angle)], 1)

    def contains(places: Array) -> Array:
        radius, up = np.hypot(places[:, 0], places[:, 2]), places[:, 1]
        out, above = radius - r[:-1, None], up - y[:-1, None]  # from each band's start
        run, rise = np.diff(r)[:, None], np.diff(y)[:, None]
        along = ((out * run + above * rise) / (run**2 + rise**2)).clip(0, 1)
        in_skin = ((out - along * run) ** 2 + (above - along * rise) ** 2).min(0) < _SKIN**2
        is_closed = max(r[0], r[-1]) < _SKIN
        return in_skin | (is_closed & (radius < np.interp(up, y, r, left=0, right=0)))

    return Surface(areas.sum(), sample, contains)


def cylinder(radius: float, height: float) -> Surface:
    """Closed, and standing on the origin."""
    return lathe((0, radius, radius, 0), (0, 0, height, height))


def spindle(radius: float, length: float) -> Surface:
    """An ellipsoid of revolution about the y axis, centred on the origin."""
    angles = np.linspace(0, math.pi, 13)
    return lathe(list(radius * np.sin(angles)), list(-length / 2 * np.cos(angles)))


def arch(radius: float, thickness: float) -> Surface:
    """The upper half of a thin ring in the xy plane, centred on the origin."""

    def sample(rng: np.random.Generator, count: int) -> Array:
        along, around = rng.uniform(0, math.pi, count), rng.uniform(0, 2 * math.pi, count)
        reach = radius + thickness * np.cos(around)
        return np.stack(
            [reach * np.cos(along), reach * np.sin(along), thickness * np.sin(around)], 1
        )

    def contains(places: Array) -> Array:
        x, y, z = places.T
        return (y > -_SKIN) & (np.hypot(np.hypot(x, y) - radius, z) < thickness + _SKIN)

    return Surface(2 * math.pi**2 * radius * thickness, sample, contains)
