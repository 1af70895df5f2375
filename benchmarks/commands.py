"""What users wait for outside training: loading folders, predicting, reporting and attacking."""

import dataclasses
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh

from adaptpoint.adversarial import ATTACKS
from adaptpoint.apis import load_config
from adaptpoint.evaluation.tables import Table
from adaptpoint.registry import MODELS

from .timing import clouds, duration, run_python, seconds

_LOAD = "import sys; from adaptpoint.datasets import ScanFolder; ScanFolder(sys.argv[1], 'train')"


def _large_scan(size: int) -> Any:
    """Noisy copies of one shape's points."""
    noise = np.random.default_rng(0).normal(0, 0.01, (size, 3))
    return noise + np.resize(clouds(1, 2000)[0].numpy(), (size, 3))


def commands(device: str) -> Iterator[Table]:
    rows = []

    def timed(label: str, *arguments: object) -> None:
        finished = run_python(*arguments, XDG_CACHE_HOME=str(folder / "cache"))
        rows.append([label, duration(finished.seconds), f"{finished.peak_gb:.2f} GB"])

    with tempfile.TemporaryDirectory() as scratch:
        folder, command = Path(scratch), ("-m", "adaptpoint")
        small = (
            "train_dataloader.dataset.per_class=1",
            "test_dataloader.dataset.per_class=1",
            "test_dataloader.dataset.num_points=1024",
        )
        run_python(
            *command,
            "train",
            "plain_pointnext_synthetic",
            "--epochs",
            1,
            "--work-dir",
            folder,
            "--cfg-options",
            *small,
        )
        predict = *command, "predict", folder / "epoch_1.pth"
        timed("--help", *command, "--help")

        for size in (2000, 2_000_000, 20_000_000):
            trimesh.PointCloud(_large_scan(size)).export(folder / "scan.ply")
            timed(f"predict, a binary PLY of {size:,} points", *predict, folder / "scan.ply")
        np.savetxt(folder / "scan.xyz", _large_scan(2_000_000), "%.5f")
        timed("predict, a text file of 2,000,000 points", *predict, folder / "scan.xyz")

        for number, cloud in enumerate(clouds(100, 1500)):
            (folder / f"scans/{number % 10}").mkdir(parents=True, exist_ok=True)
            np.savetxt(folder / "scan.xyz", cloud, "%.5f")
            text = (folder / "scan.xyz").read_text()
            for copy in range(100):
                (folder / f"scans/{number % 10}/{number}_{copy}.xyz").write_text(
                    f"# {copy}\n{text}"
                )
        timed("load 10,000 text scans of 1,500 points", "-c", _LOAD, folder / "scans")
        timed("load them again, from the cache", "-c", _LOAD, folder / "scans")
        timed("predict, 1,000 of them", *predict, folder / "scans/0")

        results = json.loads((folder / "results.json").read_text())
        paths = [folder / f"{number}.json" for number in range(200)]
        for number, path in enumerate(paths):
            path.write_text(json.dumps(results | {"config": f"row{number // 5}", "seed": number}))
        for count in (1, 200):
            timed(
                f"report in all four forms, results files: {count}",
                *command,
                "report",
                *paths[:count],
                "--out",
                folder,
            )
    yield Table("Whole commands, start-up included", ["Command", "Time", "Memory"], rows)


def attacks(device: str) -> Iterator[Table]:
    xyz, labels = clouds(32, 1024).to(device), torch.arange(32, device=device)
    rows = [[name] for name in ("pointnext", "pointnet2")]
    kinds = {
        "perturb": {"rounds": 1, "steps": 2},
        "add-cd": {"rounds": 1, "steps": 1},
        "knn": {"steps": 2},
        "drop-100": {"count": 10},
    }
    for row in rows:
        backbone = {**load_config(f"plain_{row[0]}_scanobjectnn").model.backbone, "in_channels": 3}
        victim = MODELS.build(
            {"type": "Classifier", "backbone": backbone, "head": {"num_classes": 40}}
        )
        victim.to(device).eval().requires_grad_(False)
        for name, two_passes in kinds.items():
            attack = dataclasses.replace(ATTACKS[name], **two_passes)
            row.append(duration(seconds(partial(attack, victim, xyz, labels, labels + 1)) / 2))
    yield Table("One attack iteration, 32 × 1,024 points", ["Victim", *kinds], rows)
