"""Compares augmentation methods on all of ModelNet40, with all else equal. Run it again to resume.

    python -m benchmarks.methods --data-root D [--seeds 0 1] [--validate] [ROW ...]

Each row is scored on both generated suites, with CE against the published DGCNN.
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import Any

from adaptpoint import apis
from adaptpoint.cli.arguments import add_options
from adaptpoint.engine.devices import keep_freed_pages

# Each row's method word and its own settings. The paper's networks are narrowed to fit a CPU.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "learned": ("learned", {}),
    "frozen": ("learned", {"method.learns": False}),
    "wolfmix": ("wolfmix", {}),
    "plain": ("plain", {}),
    "pointwolf": ("pointwolf", {}),
    "rsmix": ("rsmix", {}),
    "adaptpoint": (
        "adaptpoint",
        {
            "method.imitator.width": 8,
            "method.imitator.mask_heads": 1,
            "method.discriminator.backbone.widths": (16, 32, 64),
        },
    ),
}
SHARED = {
    "model": {
        "_delete_": True,
        "type": "Classifier",
        "backbone": {
            "type": "PointLite",
            "points": (96, 24),
            "widths": (64, 128),
            "depths": (1, 1),
            "out_channels": 256,
        },
        "head": {"num_classes": 40, "widths": [], "smoothing": 0.2},
    },
    "data_preprocessor.train_transforms": [
        {"type": "ShufflePoints", "count": 512},
        {"type": "RandomScale", "low": 2 / 3, "high": 3 / 2},
        {"type": "NormalizePoints"},
    ],
    "data_preprocessor.test_transforms": [{"type": "CleanSample", "count": 256, "smoothing": 0.03}],
    "data_preprocessor.front_end": [
        {"type": "FarthestPointResample", "count": 256, "candidates": 256},
        {"type": "NormalizePoints"},
        {"type": "ScalePoints", "factor": 0.6},
    ],
    "train_dataloader.batch_size": 64,
    "train_cfg.max_epochs": 30,
    "optim_wrapper": {
        "_delete_": True,
        "constructor": "FusedOptimWrapperConstructor",
        "optimizer": {"type": "adaptpoint.MuonAdamW", "lr": 1e-2, "weight_decay": 0.025},
        "decay_vectors": False,
    },
    "param_scheduler": [
        {"type": "LinearLR", "start_factor": 0.01, "end": 1, "convert_to_iter_based": True},
        {"type": "LinearLR", "start_factor": 1, "end_factor": 0, "convert_to_iter_based": True},
    ],
    "default_hooks.checkpoint.max_keep_ckpts": 1,
    "default_hooks.finishing.calibration": False,
}
VALIDATION = {
    "train_dataloader.dataset.per_class": (20, 1000),
    "test_dataloader.dataset.per_class": (0, 20),
    "test_dataloader.dataset.split": "train",
}
# Each suite's scoring options, and its results' place in a run's folder.
SUITES = {
    "": {"test_cfg.baseline": "published"},
    "modelnet40_c": {"test_cfg.suite": "modelnet40_c"},
}


def train(row: str, seed: int, args: argparse.Namespace) -> Path:
    """The run's last checkpoint. The seconds that it took go beside the results."""
    word, own = ROWS[row]
    options = SHARED | own | (VALIDATION if args.validate else {}) | (args.cfg_options or {})
    cfg = apis.load_config(
        f"{word}_pointlite_modelnet40",
        data_root=args.data_root,
        work_dir=args.work_dir / "runs" / row / f"seed{seed}",
        seed=seed,
        amp=not args.float32,
        options=options | {"resume": True, "test_cfg.clean_only": True},
    )
    last = Path(cfg.work_dir, f"epoch_{cfg.train_cfg.max_epochs}.pth")
    if not last.exists():
        is_whole, started = not any(last.parent.glob("epoch_*.pth")), time.process_time()
        apis.train(cfg)
        seconds = round(time.process_time() - started) if is_whole else None
        (last.parent / "time.json").write_text(json.dumps({"cpu_seconds": seconds}) + "\n")
    return last


def run(row: str, seed: int, args: argparse.Namespace) -> None:
    checkpoint, place = train(row, seed, args), Path(row, f"seed{seed}")
    for suite, options in SUITES.items():
        folder = args.work_dir / (suite or "modelnet_c") / place
        if not (folder / "results.json").exists():
            scoring = {"test_cfg.clean_only": False, **options}
            apis.test(checkpoint, data_root=args.data_root, work_dir=folder, options=scoring)
        if args.keep:
            (args.keep / place / suite).mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / "results.json", args.keep / place / suite)
    if args.keep:
        shutil.copy(checkpoint.parent / "time.json", args.keep / place)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--data-root", required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--validate", action="store_true", help="score held-out training shapes")
    parser.add_argument("--float32", action="store_true", help="for a CPU without bfloat16")
    parser.add_argument("--work-dir", type=Path, help="default: work_dirs/methods")
    parser.add_argument("--keep", type=Path, help="a folder for copies of the results")
    add_options(parser)
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    if (args.cfg_options or args.validate) and not args.work_dir:
        parser.error("--cfg-options and --validate need a --work-dir of their own")
    args.work_dir = args.work_dir or Path("work_dirs/methods")

    keep_freed_pages()
    rows = args.rows or list(ROWS)
    for seed in args.seeds:
        for row in rows:
            run(row, seed, args)
    for suite in SUITES:
        folder = args.work_dir / (suite or "modelnet_c")
        sources = [(row, folder / row) for row in rows]
        print(apis.report(sources, folder / "report", paired=len(rows) > 1))


if __name__ == "__main__":
    main()
