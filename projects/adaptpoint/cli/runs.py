"""train, test, convert and list."""

import textwrap
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from .. import catalog
from ..errors import require
from .arguments import (
    add_command,
    add_config,
    add_imports,
    add_options,
    add_sources,
    add_suite,
    config_from,
    split_sources,
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "train", train)
    add_config(parser)
    parser.add_argument("sources", nargs="*", metavar="config", help="more configs, run in turn")
    _add_scoring(parser)
    _add_classes(parser, "train and score on")
    parser.add_argument("--shots", type=int, metavar="K", help="train on K clouds of each class")
    parser.add_argument(
        "--subset-seed",
        type=int,
        metavar="S",
        help="draws N classes (default: 0) and the shots (default: the run's seed)",
    )
    parser.add_argument(
        "--epochs", type=int, metavar="N", help="rescale every schedule to N epochs"
    )
    repeats = parser.add_mutually_exclusive_group()
    repeats.add_argument("--seeds", type=int, nargs="+", metavar="S", help="one run for each")
    repeats.add_argument(
        "--folds", type=int, metavar="K", help="cross-validate on a folder of scans"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="default: the config's, 0")
    parser.add_argument(
        "--val-share", type=float, metavar="F", help="of a folder's training scans, to validate on"
    )
    parser.add_argument(
        "--resume",
        action="store_true",
        help="go on from the work folder's last checkpoint, with its settings",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the rates with the total batch size"
    )
    parser.add_argument("--amp", action="store_true", help="train in bfloat16")
    parser.add_argument(
        "--finetune", metavar="CHECKPOINT", help="start from its backbone, with a new head"
    )
    parser.add_argument(
        "--freeze-backbone", action="store_true", help="with --finetune, train the head alone"
    )

    parser = add_command(commands, "test", test)
    add_sources(parser, "[CONFIG] CHECKPOINT", "the checkpoint has its own settings")
    _add_scoring(parser)
    _add_classes(parser, "score")

    parser = add_command(commands, "convert", convert)
    add_config(parser)
    parser.add_argument("published", help="a checkpoint from the network's authors")
    parser.add_argument("out", help="the checkpoint to write")

    parser = add_command(commands, "list", list_configs)
    parser.add_argument(
        "config", nargs="?", help="a name or a file, to print with all of its settings"
    )
    add_options(parser)
    add_imports(parser)


def _add_classes(parser: ArgumentParser, verb: str) -> None:
    parser.add_argument(
        "--classes",
        metavar="LIST|N",
        type=lambda text: int(text) if text.isdecimal() else text,
        help=f"{verb} only these classes or categories, such as chair,table; or N drawn ones",
    )


def _on_dataset(args: Namespace, loader: str, **settings: Any) -> None:
    """Adds to `--cfg-options`, where 0 is a value too."""
    given = {f"{loader}.dataset.{key}": v for key, v in settings.items() if v is not None}
    args.cfg_options = (args.cfg_options or {}) | given


def _add_scoring(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--work-dir",
        metavar="D",
        help="for logs, checkpoints and results; default: work_dirs/<config>[_seed<S>]",
    )
    add(
        "--corrupted-root", metavar="D", help="a corrupted suite; without one, a suite is generated"
    )
    add_suite(parser)
    add("--clean-only", action="store_true", help="score the clean test set only")
    add(
        "--protocol",
        choices=("full", "crop"),
        help="feed every point (default), or cut added points off",
    )
    add("--tta", action="store_true", help="vote over 12 turns about the up axis")
    add("--adapt", metavar="NAME", help="adapt to each split while scoring: bn, tent or your own")
    add(
        "--defense",
        action="append",
        metavar="NAME[=WEIGHTS]",
        help="a step in front of the model: srs, sor, dup-net=W, sor-ae=W or if-defense=W",
    )
    add("--perturbations", action="store_true", help="also run the RSMix paper's robustness test")
    add(
        "--baseline",
        metavar="RESULTS",
        help="a results.json or a folder of seeds to take CE against, or `published`",
    )
    add(
        "--launcher",
        choices=("none", "pytorch", "slurm", "mpi"),
        help="what started the processes; default: whichever did",
    )
    add("--local_rank", "--local-rank", type=int, help=SUPPRESS)  # torch.distributed.launch adds it


def _run_config(args: Namespace, options: dict[str, Any], **overrides: Any) -> Any:
    from ..engine.devices import keep_freed_pages
    from ..engine.launching import detect_launcher

    keep_freed_pages()
    names = ("clean_only", "protocol", "baseline", "perturbations", "suite")
    scoring = {f"test_cfg.{name}": getattr(args, name) for name in names}
    scoring["test_cfg.adapt.type"] = args.adapt
    detected = detect_launcher()
    launched = {"launcher": args.launcher or (None if detected == "none" else detected)}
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
    from ..apis.repeating import in_own_folders

    require(args.seed is None or not args.seeds, "give --seed or --seeds, not both")
    options = {
        "resume": args.resume,
        "finetune_from": args.finetune,
        "freeze_backbone": args.freeze_backbone,
        "auto_scale_lr.enable": args.auto_scale_lr,
        "train_dataloader.dataset.val_share": args.val_share,
    }
    seeds = dict.fromkeys(("class_seed", "shot_seed"), args.subset_seed)
    require(
        args.subset_seed is None or args.shots is not None or isinstance(args.classes, int),
        "--subset-seed goes with --shots, or with a number of --classes",
    )
    _on_dataset(args, "train_dataloader", classes=args.classes, shots=args.shots, **seeds)
    overrides = {"epochs": args.epochs, "seed": args.seed, "amp": args.amp}
    configs = [
        _run_config(Namespace(**vars(args) | {"config": name}), options, **overrides)
        for name in (args.config, *args.sources)
    ]
    for cfg in in_own_folders(configs):
        if args.seeds:
            apis.train_seeds(cfg, args.seeds)
        elif args.folds is not None:
            apis.cross_validate(cfg, args.folds)
        else:
            apis.train(cfg)


def test(args: Namespace) -> None:
    """Score a checkpoint on the clean test set and under every corruption."""
    from .. import apis

    checkpoints = split_sources(args)
    require(len(checkpoints) == 1, "test takes one checkpoint, with or without a config before it")
    _on_dataset(args, "test_dataloader", classes=args.classes)
    apis.test(_run_config(args, {}), checkpoints[0])


def convert(args: Namespace) -> None:
    """Turn a published checkpoint into one of ours, without running any code from it."""
    from .. import apis

    layout = apis.convert(config_from(args), args.published, args.out)
    print(f"Wrote {args.out} from the {layout.name} layout: no key left over, none missing.")
    if layout.backbone_only:
        print("It holds a backbone only. Start training from it with --finetune.")


def list_configs(args: Namespace) -> None:
    """Show the words that config names are made of, or print one config."""
    if args.config:
        from mmengine.config import Config

        from ..apis import load_config

        print(
            Config(load_config(args.config, options=args.cfg_options).to_dict()).pretty_text, end=""
        )
        return
    print("A config's name is <method>_<backbone>_<dataset>, of any of these words.\n")
    lists = {f"{kind}s": catalog.words(kind) for kind in catalog.WORD_FOLDERS}
    for heading, words in (lists | {"weights": catalog.weights_names()}).items():
        indent = f"{heading + ':':<11}"
        print(
            textwrap.fill(" ".join(words), 100, initial_indent=indent, subsequent_indent=" " * 11)
        )
    print("\nThe papers' rows, the demo and the defences' networks are files too:\n")
    print("\n".join(catalog.config_names()))
