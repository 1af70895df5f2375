"""Trains and scores configs over seeds on ModelNet, then writes the table. Run it again to resume.

    python -m benchmarks.robustness --data-root D [--scale cpu|gpu] [--seeds 0 1] [CONFIG ...]

Suites are generated, every point is fed, and CE is against a plain DGCNN trained at the same scale.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from adaptpoint import apis, cli
from adaptpoint.cli.arguments import add_options
from adaptpoint.evaluation import write_results

BASELINE = "plain_dgcnn"
ROWS = [
    f"{m}_pointnext"
    for m in (
        "plain",
        "pointwolf",
        "rsmix",
        "wolfmix",
        "adaptpoint",
        "frozen",
        "percloud",
        "robust",
    )
]


class Scale(NamedTuple):
    dataset: str
    epochs: int
    options: dict[str, Any]
    validation: dict[str, Any]  # what differs when scoring on training shapes that are held out


_TRAINED, _SCORED = "train_dataloader.dataset.per_class", "test_dataloader.dataset.per_class"
SCALES = {
    "cpu": Scale(
        "modelnet10",
        15,
        {"train_dataloader.batch_size": 16, _TRAINED: (0, 100), _SCORED: (0, 50)},
        {_SCORED: (100, 150)},
    ),
    "gpu": Scale("modelnet40", 100, {}, {_TRAINED: (12, 1000), _SCORED: (0, 12)}),
}


def run_once(name: str, seed: int, args: argparse.Namespace, baseline: Path | None) -> Path:
    scale = SCALES[args.scale]
    label = name if baseline is None else name + args.tag
    result = args.out / label / f"seed{seed}" / "results.json"
    if result.exists():
        return result
    options = scale.options | {"resume": True, "default_hooks.checkpoint.max_keep_ckpts": 1}
    if args.validate:
        options |= scale.validation | {"test_dataloader.dataset.split": "train"}
    if baseline is not None:
        options |= {"test_cfg.baseline": str(baseline)} | (args.cfg_options or {})
    # Training does not depend on what is scored, unless validation takes shapes away from it.
    apart = args.validate and _TRAINED in scale.validation
    work_dir = (
        args.work_dir / f"{args.scale}{args.epochs}{'-validation' * apart}" / label / f"seed{seed}"
    )
    results = apis.train(
        apis.load_config(
            name,
            data_root=args.data_root,
            work_dir=work_dir,
            epochs=args.epochs,
            seed=seed,
            amp=True,
            options=options,
        )
    )
    write_results(results | {"config": label}, result)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "configs", nargs="*", help="config names; default: each method on PointNeXt"
    )
    parser.add_argument("--data-root", required=True)
    parser.add_argument("--scale", choices=SCALES, default="cpu")
    parser.add_argument(
        "--epochs", type=int, help="default: 15 on the CPU scale, 100 on the GPU scale"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--validate", action="store_true", help="score held-out training shapes")
    parser.add_argument("--tag", default="", help="a suffix for the rows that --cfg-options change")
    parser.add_argument("--out", type=Path, help="default: results/ in the work folder")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/robustness"))
    add_options(parser)
    args = parser.parse_args()
    scale = SCALES[args.scale]
    if args.cfg_options and not args.tag:
        parser.error("--cfg-options needs a --tag, to keep its rows apart")
    args.epochs = args.epochs or scale.epochs
    usual = args.scale == "cpu" and args.epochs == scale.epochs
    folder = ("" if usual else f"{args.scale}{args.epochs}", "validation" * args.validate)
    args.out = args.out or args.work_dir.joinpath("results", *folder)

    baseline = run_once(f"{BASELINE}_{scale.dataset}", 0, args, None)
    for seed in args.seeds:
        for name in args.configs or [f"{row}_{scale.dataset}" for row in ROWS]:
            run_once(name, seed, args, baseline)
    results = sorted(map(str, args.out.glob("*/seed*/results.json")))
    return cli.main(
        ["report", *results, "--baseline", str(baseline), "--out", str(args.work_dir / "report")]
    )


if __name__ == "__main__":
    raise SystemExit(main())
