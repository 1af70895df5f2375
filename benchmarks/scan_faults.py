"""Accuracy through `predict` under faults of real scans, which no benchmark recipe trains on.

python -m benchmarks.scan_faults CHECKPOINT --data-root D [--every N]
"""

import argparse
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adaptpoint.apis import PointCloudInferencer
from adaptpoint.datasets import ModelNet40

Cloud = NDArray[np.float64]  # (N, 3), y up, in the unit ball
Fault = Callable[[Cloud, Cloud, Generator], Cloud]  # the second cloud is another object


def _level_direction(random: Generator, elevation: float = 0) -> Cloud:
    azimuth, level = random.uniform(0, 2 * math.pi), math.cos(elevation)
    return np.array([level * math.sin(azimuth), math.sin(elevation), level * math.cos(azimuth)])


def clean(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    return xyz


def strays(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """Five points, 2 to 2,000 radii away."""
    directions = random.normal(size=(5, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.concatenate([xyz, directions * 2 * 1000 ** random.uniform(size=(5, 1)) ** 3])


def one_side(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """What a depth buffer with pixels 0.12 wide keeps, seen from up to 45° above."""
    toward = _level_direction(random, random.uniform(0, math.pi / 4))
    right = np.cross([0, 1, 0], toward)
    right /= np.linalg.norm(right)
    pixels = np.floor(xyz @ np.stack([right, np.cross(toward, right)], 1) / 0.12)
    pixel = np.unique(pixels @ [1, 1000], return_inverse=True)[1]
    closeness, closest = xyz @ toward, np.full(len(xyz), -np.inf)
    np.maximum.at(closest, pixel, closeness)
    return xyz[closeness > closest[pixel] - 0.08]


def half(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """The half nearer to the sensor."""
    closeness = xyz @ _level_direction(random)
    return xyz[closeness >= np.median(closeness)]


def scan_lines(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """8 to 16 slightly tilted slices, which hold about 40% of the points."""
    normal = _level_direction(random, random.uniform(math.radians(75), math.radians(90)))
    height = xyz @ normal
    gap = np.ptp(height) / random.integers(8, 17)
    off_line = (height + random.uniform(0, gap)) % gap - gap / 2
    return (xyz - off_line[:, None] * normal)[np.abs(off_line) < 0.2 * gap]


def falling_density(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """Density falls with the square of the range from a sensor 1.5 radii from the centre."""
    squared = np.square(xyz - 1.5 * _level_direction(random, 0.3)).sum(1)
    return xyz[random.uniform(size=len(xyz)) < squared.min() / squared]


def floor(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """A rough floor with 20% to 50% as many points, 1 to 1.6 times as wide as the object."""
    count = int(len(xyz) * random.uniform(0.2, 0.5))
    low, high = xyz.min(0), xyz.max(0)
    reach = (high - low) / 2 * random.uniform(1, 1.6)
    ground = (low + high) / 2 + reach * random.uniform(-1, 1, (count, 3))
    ground[:, 1] = low[1] + random.normal(0, 0.005, count)
    return np.concatenate([xyz, ground])


def clutter(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """The nearest quarter of another object that stands right beside this one."""
    side = _level_direction(random)
    piece = other[np.argsort(other @ side)[: len(other) // 4]]
    shift = side * ((xyz @ side).max() - (piece @ side).min() + random.uniform(0, 0.1))
    shift[1] = xyz[:, 1].min() - other[:, 1].min()
    return np.concatenate([xyz, piece + shift])


def dust(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    """20% to 60% as many points again, throughout a box a little larger than the object's."""
    count = int(len(xyz) * random.uniform(0.2, 0.6))
    return np.concatenate([xyz, random.uniform(xyz.min(0) - 0.2, xyz.max(0) + 0.2, (count, 3))])


def hundred_points(xyz: Cloud, other: Cloud, random: Generator) -> Cloud:
    return random.permutation(xyz)[:100]


FAULTS: tuple[Fault, ...] = (
    *(one_side, half, scan_lines, falling_density),
    *(floor, clutter, dust, hundred_points),
)


def faulty_scans(clouds: Cloud, fault: Fault, seed: int = 0) -> list[Cloud]:
    """Each of (B, N, 3) clouds with the fault, in other units and far from the origin."""
    random = np.random.default_rng(seed)
    pairs = zip(clouds, random.permutation(clouds), strict=True)
    return [fault(xyz, other, random) * 37 + 1000 for xyz, other in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--data-root", required=True, help="ModelNet40's HDF5 files")
    parser.add_argument("--every", type=int, default=1, help="score only every Nth test shape")
    arguments = parser.parse_args()
    dataset = ModelNet40(data_root=arguments.data_root, split="test", num_points=1024)
    clouds = dataset.clouds["points"][:: arguments.every].double().numpy()
    names = np.array(dataset.metainfo["classes"])[dataset.clouds["label"][:: arguments.every]]
    inferencer = PointCloudInferencer(arguments.checkpoint, show_progress=False)
    print(f"Accuracy in % on {len(clouds):,} shapes")
    scores = {}
    for fault in (clean, strays, *FAULTS):
        answers = inferencer(faulty_scans(clouds, fault), up_axis="y")["predictions"]
        scores[fault] = 100 * np.mean(names == [answer["label"] for answer in answers])
        print(f"{fault.__name__:16} {scores[fault]:5.1f}", flush=True)
    print(f"{'mean of faults':16} {np.mean([scores[fault] for fault in FAULTS]):5.1f}")


if __name__ == "__main__":
    main()
