"""attack."""

from argparse import Namespace
from typing import Any

from ..errors import require
from .arguments import add_command, add_sources, config_from, split_sources

_ATTACKS = ("perturb", "add-cd", "add-hd", "knn", "drop-100", "drop-200")
_DEFENSES = ("none", "srs", "sor")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "attack", attack)
    add_sources(parser, "[CONFIG] CHECKPOINT", "each checkpoint gets its rows of the table")
    add = parser.add_argument
    add(
        "--attacks",
        nargs="+",
        choices=_ATTACKS,
        default=_ATTACKS,
        type=str.lower,
        help="default: all",
    )
    add(
        "--defenses",
        nargs="+",
        choices=_DEFENSES,
        default=_DEFENSES,
        type=str.lower,
        help="default: all",
    )
    add(
        "--transfer-from",
        metavar="SOURCE",
        help="use only the clouds made against this checkpoint, or in this folder",
    )
    add("--samples", type=int, metavar="N", help="test clouds to attack; default: all")
    add("--rounds", type=int, metavar="N", help="of Perturb's and Add's search; default: 10")
    add("--steps", type=int, metavar="N", help="to a round; default: 500, and 2,500 for kNN")
    add("--batch-size", type=int, default=32, metavar="N")
    add("--seed", type=int, default=0, metavar="S", help="chooses the clouds and their targets")
    add("--work-dir", metavar="D", help="for the attacked clouds; run again to resume")


def attack(args: Namespace) -> None:
    """Attack classifiers, and print accuracy by attack and defence."""
    from .. import apis
    from ..adversarial.tables import attack_tables
    from ..engine.devices import keep_freed_pages

    names = (
        "attacks",
        "defenses",
        "transfer_from",
        "samples",
        "rounds",
        "steps",
        "seed",
        "batch_size",
    )
    checkpoints = split_sources(args)
    require(checkpoints, "attack needs a checkpoint")
    keep_freed_pages()
    cfg = config_from(args, work_dir=args.work_dir)
    results = apis.attack(cfg, checkpoints, **{name: getattr(args, name) for name in names})
    print("\n\n".join(table.markdown() for table in attack_tables(results)))
