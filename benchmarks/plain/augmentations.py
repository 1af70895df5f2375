"""Augmentations and corruptions in NumPy, one (N, 3) cloud at a time.

Corruptions are at severity 3.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
rng = np.random.default_rng(0)


def normalized(xyz: Array) -> Array:
    xyz = xyz - xyz.mean(0)
    return xyz / np.linalg.norm(xyz, axis=1).max()


def rotation(angles: Array) -> Array:
    (sx, sy, sz), (cx, cy, cz) = np.sin(angles), np.cos(angles)
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    return np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]) @ about_y @ about_x


def squared_from(xyz: Array, point: Array) -> Array:
    return np.square(xyz - point).sum(1)


def axes() -> Array:
    return rng.integers(1, 8) >> np.arange(3) & 1


def pointwolf(xyz: Array) -> Array:
    anchors, distances = [rng.choice(xyz)], np.full(len(xyz), np.inf)
    for _ in range(3):
        distances = np.minimum(distances, squared_from(xyz, anchors[-1]))
        anchors.append(xyz[distances.argmax()])
    projection, moved, weights = axes(), [], []
    for anchor in anchors:
        (turns, stretches, shifts), own = rng.random(3) < 0.5, axes()
        matrix = rotation(np.radians(rng.uniform(-10, 10, 3)) * turns) * (
            1 + rng.uniform(0, 2, 3) * own * stretches
        )
        moved.append((xyz - anchor) @ matrix + rng.uniform(-0.25, 0.25, 3) * own * shifts + anchor)
        weights.append(np.exp(-2 * np.square((xyz - anchor) * projection).sum(1, keepdims=True)))
    return normalized((np.array(moved) * weights).sum(0) / np.sum(weights, 0))


def rsmix(xyz: Array) -> Array:
    partner, radius, query = xyz[::-1], rng.beta(1, 1), rng.choice(xyz)
    other_query = rng.choice(partner)
    removed, offered = (
        rng.permutation(np.flatnonzero(squared_from(cloud, point) <= radius**2))[: len(xyz) // 2]
        for cloud, point in ((xyz, query), (partner, other_query))
    )
    inserted = np.concatenate([offered, rng.choice(offered, max(len(removed) - len(offered), 0))])
    mixed = xyz.copy()
    mixed[removed] = partner[inserted[: len(removed)]] + query - other_query
    return mixed


def cluster_sizes() -> Array:
    clusters = rng.integers(1, 8)
    return rng.multinomial(300, [1 / clusters] * clusters)


def dropout_local(xyz: Array) -> Array:
    for size in cluster_sizes():
        xyz = xyz[np.argsort(squared_from(xyz, rng.choice(xyz)))[::-1][: len(xyz) - size]]
    return xyz


def add_global(xyz: Array) -> Array:
    directions = rng.normal(size=(30, 3))
    radii = rng.random((30, 1)) ** (1 / 3)
    return np.concatenate(
        [xyz, directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii]
    )


def add_local(xyz: Array) -> Array:
    xyz = xyz[rng.permutation(len(xyz))]
    added = np.concatenate(
        [
            rng.normal(xyz[n], rng.uniform(0.075, 0.125), (size, 3))
            for n, size in enumerate(cluster_sizes())
        ]
    )
    return np.concatenate([xyz, added / np.maximum(np.square(added).sum(1, keepdims=True), 1)])


PER_CLOUD: dict[str, Callable[[Array], Array]] = {
    "PointWOLF": pointwolf,
    "RSMix": rsmix,
    "scale": lambda xyz: normalized(xyz * rng.uniform(1 / 1.8, 1.8, 3)),
    "jitter": lambda xyz: xyz + rng.normal(0, 0.03, xyz.shape),
    "dropout_global": lambda xyz: xyz[rng.permutation(len(xyz))[: len(xyz) // 2]],
    "dropout_local": dropout_local,
    "add_global": add_global,
    "add_local": add_local,
    "rotate": lambda xyz: xyz @ rotation(rng.uniform(-np.pi / 10, np.pi / 10, 3)),
}
