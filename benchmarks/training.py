"""Training steps, inference and evaluation against the plain forms."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from adaptpoint import catalog
from adaptpoint.evaluation.tables import Table
from adaptpoint.io.hdf5 import write_clouds

from .timing import KEEP_PAGES, clouds, duration, run_python, versus

_STEPS = 12
_CLASSIFIERS = ("dgcnn", "rpc", "rscnn", "paconv", "curvenet", "simpleview")
_TRAIN = Path(__file__).parents[1] / "tools/train.py"
_HEADER = ["Work", "Plain", "Ours", "Gain", "Plain, pages kept", "Gain", "Plain memory", "Ours"]


def _workload(*arguments: object, **variables: str) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    finished = run_python("-m", "benchmarks.workloads", *arguments, **variables)
    reported = json.loads(finished.output.splitlines()[-1])
    return reported["seconds"], reported["gpu_gb"] or finished.peak_gb


def _plain(kind: str, name: str, device: str, *size: int) -> tuple[float, float, float]:
    """Seconds, seconds when the allocator keeps its pages, and peak gigabytes."""
    arguments = kind, name, "plain", device, *size
    default, memory = _workload(*arguments)
    return default, _workload(*arguments, **KEEP_PAGES)[0] if device == "cpu" else default, memory


def _row(label: str, plain: tuple[float, float, float], ours: float, memory: float) -> list[str]:
    return [
        label,
        *versus(plain[0], ours),
        *versus(plain[1], ours)[::2],
        f"{plain[2]:.2f} GB",
        f"{memory:.2f} GB",
    ]


def logged_step(
    config: str, device: str, batch: int, *flags: object, steps: int = _STEPS
) -> tuple[float, float, float]:
    """A step's and its data's seconds as `tools/train.py` logs them, and the peak gigabytes."""
    interval = 1 if device == "cpu" else 10  # a GPU is waited for only when a line is logged
    with tempfile.TemporaryDirectory() as folder:
        count = batch * steps * interval
        data = {
            "points": clouds(count + 1, 2048),
            "label": torch.zeros(count + 1).long(),
            "part": torch.zeros(count + 1, 2048).long(),
        }
        for scans, shapes, kept in (
            ("training", "train", slice(count)),
            ("test", "test", slice(count, None)),
        ):
            for name in (
                f"{scans}_objectdataset_augmentedrot_scale75.h5",
                f"ply_data_{shapes}0.h5",
            ):
                write_clouds(
                    Path(folder, name), {key: values[kept] for key, values in data.items()}, {}
                )
        options = (
            f"train_dataloader.batch_size={batch}",
            f"default_hooks.logger.interval={interval}",
            f"log_processor.window_size={interval}",  # or the first step would be in every mean
            "default_hooks.finishing.settled_after=0",  # no further passes after the last step
        )
        finished = run_python(
            *(
                _TRAIN,
                config,
                "--data-root",
                folder,
                "--work-dir",
                folder,
                "--epochs",
                1,
                "--clean-only",
            ),
            *(*flags, "--cfg-options", *options),
            **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
        )
        lines = next(Path(folder).glob("*/vis_data/scalars.json")).read_text().splitlines()
    logs = [log for log in map(json.loads, lines) if "loss" in log][1:]  # the first warms up
    step, loading = (statistics.median(log[key] for log in logs) for key in ("time", "data_time"))
    return (
        step,
        loading,
        logs[-1]["memory"] * 2**20 / 1e9 if "memory" in logs[-1] else finished.peak_gb,
    )


def adaptpoint_step(device: str) -> Iterator[Table]:
    batch = 8 if device == "cpu" else 32
    plain, rows = _plain("step", "adaptpoint", device, batch, 2048), []
    for label, flags in (("float32", ()), ("ours with --amp", ("--amp",))):
        step, loading, memory = logged_step(
            "adaptpoint_pointnext_scanobjectnn", device, batch, *flags
        )
        rows.append([*_row(label, plain, step, memory), f"{loading / step:.2%}"])
    yield Table(f"AdaptPoint step, {batch} × 2,048 points", [*_HEADER, "Data loading"], rows)


def networks(device: str) -> Iterator[Table]:
    batch = 8 if device == "cpu" else 32
    cases = [("inference", "pointnext", size, 1024) for size in (1, batch, 64)]
    cases += [(kind, name, batch, 1024) for name in _CLASSIFIERS for kind in ("inference", "step")]
    rows = []
    for kind, name, *size in [*cases, ("evaluation", "pointnext", 64, 512)]:
        label = f"{name} {kind}, " + (
            "36 splits of 150 × 512" if kind == "evaluation" else f"{size[0]} × {size[1]:,}"
        )
        rows.append(
            _row(
                label,
                _plain(kind, name, device, *size),
                *_workload(kind, name, "ours", device, *size),
            )
        )
    yield Table("Networks", _HEADER, rows)


def segmenters() -> list[str]:
    """A config for every segmenter, and one under AdaptPoint."""
    stems = catalog.word_files("backbone")
    words = [stem.removesuffix("_parts") for stem in stems if stem.endswith("_parts")]
    return [*(f"plain_{word}_shapenetpart" for word in words), "adaptpoint_pointmae_shapenetpart"]


def segmentation(device: str) -> Iterator[Table]:
    batch, steps = (4, 4) if device == "cpu" else (16, _STEPS)
    measured = {name: logged_step(name, device, batch, steps=steps) for name in segmenters()}
    rows = [
        [name, duration(step), f"{memory:.2f} GB"]
        for name, (step, _, memory) in sorted(measured.items(), key=lambda row: row[1])
    ]
    yield Table(f"Segmentation step, {batch} × 2,048 points", ["Config", "Time", "Memory"], rows)
