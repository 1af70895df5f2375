"""train, test, convert and list."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from ..catalog import config_names
from .arguments import add_command, add_config, config_from


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "train", train)
    add_config(parser)
    _add_scoring(parser)
    parser.add_argument(
        "--epochs", type=int, metavar="N", help="rescale every schedule to N epochs"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="default: the config's, 0")
    parser.add_argument(
        "--resume", action="store_true", help="go on from the work folder's last checkpoint"
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the rates with the total batch size"
    )
    parser.add_argument("--amp", action="store_true", help="train in bfloat16")
    parser.add_argument(
        "--finetune", metavar="CHECKPOINT", help="start from its backbone, with a new head"
    )

    parser = add_command(commands, "test", test)
    add_config(parser)
    parser.add_argument("checkpoint")
    _add_scoring(parser)

    parser = add_command(commands, "convert", convert)
    add_config(parser)
    parser.add_argument("published", help="a checkpoint from the network's authors")
    parser.add_argument("out", help="the checkpoint to write")

    add_command(commands, "list", list_configs)


def _add_scoring(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--work-dir",
        metavar="D",
        help="for logs, checkpoints and results; default: work_dirs/<config>",
    )
    add(
        "--corrupted-root", metavar="D", help="a corrupted suite; without one, a suite is generated"
    )
    add("--clean-only", action="store_true", help="score the clean test set only")
    add(
        "--protocol",
        choices=("full", "crop"),
        help="feed every point (default), or cut added points off",
    )
    add("--tta", action="store_true", help="vote over 12 turns about the up axis")
    add(
        "--defense",
        action="append",
        choices=("srs", "sor"),
        help="a test-time step in front of the model",
    )
    add("--perturbations", action="store_true", help="also run the RSMix paper's robustness test")
    add("--baseline", metavar="RESULTS", help="a results.json to measure CE against")


def _run_config(args: Namespace, options: dict[str, Any], **overrides: Any) -> Any:
    scoring = {
        f"test_cfg.{name}": getattr(args, name)
        for name in ("clean_only", "protocol", "baseline", "perturbations")
    }
    launched = {"launcher": int(os.environ.get("WORLD_SIZE", 1)) > 1 and "pytorch"}  # by torchrun
    return config_from(
        args,
        scoring | launched | options,
        corrupted_root=args.corrupted_root,
        work_dir=args.work_dir,
        tta=args.tta,
        defenses=args.defense or (),
        **overrides,
    )


def train(args: Namespace) -> None:
    """Train a model, then score its last checkpoint under corruption."""
    from .. import apis

    apis.train(
        _run_config(
            args,
            {
                "resume": args.resume,
                "finetune_from": args.finetune,
                "auto_scale_lr.enable": args.auto_scale_lr,
            },
            epochs=args.epochs,
            seed=args.seed,
            amp=args.amp,
        )
    )


def test(args: Namespace) -> None:
    """Score a checkpoint on the clean test set and the 35 corrupted ones."""
    from .. import apis

    apis.test(_run_config(args, {}), args.checkpoint)


def convert(args: Namespace) -> None:
    """Turn a published checkpoint into one of ours, without running any code from it."""
    from .. import apis

    layout = apis.convert(config_from(args), args.published, args.out)
    print(f"Wrote {args.out} from the {layout.name} layout: no key left over, none missing.")
    if layout.backbone_only:
        print("It holds a backbone only. Start training from it with --finetune.")


def list_configs(args: Namespace) -> None:
    """Name the shipped configs."""
    print("\n".join(config_names()))
