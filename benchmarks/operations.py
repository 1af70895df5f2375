"""Searches against the best of their peers, and augmentations against NumPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from adaptpoint import ops, transforms
from adaptpoint.evaluation.tables import Table
from adaptpoint.ops import plain

from .plain.augmentations import PER_CLOUD
from .timing import clouds, seconds, versus

Peers = dict[str, Callable[[], object]]
_SIZES = ((1, 1024, 512), (1, 2048, 1024), (32, 2048, 1024), (1, 20_000, 2048), (1, 200_000, 4096))


def _fps_peers(points: Tensor, count: int) -> Peers:
    peers: Peers = (
        {"plain torch": lambda: plain.farthest_point_sample(points, count)}
        if points.is_cuda
        else {}
    )
    try:
        import fpsample
        import torch_fps
    except ImportError:
        if points.is_cuda:
            return peers
        raise SystemExit('The peers are missing: pip install ".[benchmarks]"') from None
    valid = torch.ones_like(points[..., 0], dtype=torch.bool)
    peers["torch-fps"] = lambda: torch_fps.farthest_point_sampling(
        points, valid, count, random_start=False
    )
    for height in (3, 5, 7, 9) if points.is_cpu else ():
        peers[f"fpsample, h={height}"] = lambda h=height: [
            fpsample.bucket_fps_kdline_sampling(c, count, h) for c in points.numpy()
        ]
    return peers


def _search_peers(points: Tensor, centers: Tensor, k: int, radius: float | None) -> Peers:
    """For a ball a peer may return any k points in it, which is less work than the first k."""
    peers: Peers = {}
    if points.shape[1] <= 20_000 or points.is_cuda:
        peers["cdist + topk"] = lambda: torch.cdist(centers, points).topk(k, largest=False)
    for workers in (1, torch.get_num_threads()) if points.is_cpu else ():
        options = {"k": k, "distance_upper_bound": radius or torch.inf, "workers": workers}
        peers[f"cKDTree, {workers} workers"] = lambda o=options: [
            cKDTree(cloud, balanced_tree=False).query(own, **o)
            for cloud, own in zip(points.numpy(), centers.numpy(), strict=True)
        ]
    return peers


def searches(device: str) -> Iterator[Table]:
    rows: dict[str, list[list[str]]] = {}
    for batch, size, count in _SIZES:
        points = clouds(batch, size).to(device)
        centers = ops.gather(points, ops.farthest_point_sample(points, count))
        radius = 0.15 * (1024 / size) ** 0.5
        for name, ours, peers in (
            ("FPS", partial(ops.farthest_point_sample, points, count), _fps_peers(points, count)),
            (
                "kNN, 16",
                partial(ops.knn, points, centers, 16),
                _search_peers(points, centers, 16, None),
            ),
            (
                "Ball, 32",
                partial(ops.ball_query, points, centers, radius, 32),
                _search_peers(points, centers, 32, radius),
            ),
        ):
            best, peer = min((seconds(work, 0.1), label) for label, work in peers.items())
            row = [
                name,
                f"{batch} × {size:,} → {count:,}",
                peer.split(",")[0],
                *versus(best, seconds(ours)),
            ]
            rows.setdefault(name, []).append(row)
    header = ["Op", "Clouds × points → centres", "Fastest peer", "Peer", "Ours", "Gain"]
    yield Table("Searches", header, [row for own in rows.values() for row in own])


def _one_by_one(per_cloud: Callable[[Any], Any], points: Tensor, device: str) -> Tensor:
    arrays = [per_cloud(cloud) for cloud in points.numpy()]
    return torch.from_numpy(np.stack(arrays, dtype=np.float32)).to(device)


def augmentations(device: str) -> Iterator[Table]:
    ours = {"PointWOLF": transforms.PointWOLF(), "RSMix": transforms.RSMix(probability=1)}
    rows = [[name] for name in PER_CLOUD]
    for batch in (32, 256):
        points = clouds(batch, 1024)
        given = {"points": points.to(device), "label": torch.arange(batch, device=device)}
        for row, (name, per_cloud) in zip(rows, PER_CLOUD.items(), strict=True):
            theirs = seconds(partial(_one_by_one, per_cloud, points, device))
            row += versus(
                theirs, seconds(partial(ours.get(name) or transforms.Corrupt(name, 3), given))
            )
    header = [
        "1,024 points",
        *(cell for batch in (32, 256) for cell in (f"NumPy, {batch} clouds", "Ours", "Gain")),
    ]
    yield Table("Augmentations", header, rows)
