"""attack."""

from argparse import Namespace
from typing import Any

from ..errors import require
from .arguments import add_command, add_sources, config_from, split_sources


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "attack", attack)
    add_sources(parser, "[CONFIG] CHECKPOINT", "each checkpoint gets its rows of the table")
    add = parser.add_argument
    add(
        "--attacks",
        nargs="+",
        metavar="NAME",
        help="perturb, add-cd, add-hd, knn, drop-100 and drop-200 (the default), and pgd. "
        "Options follow a name, as in knn,steps=100,rate=0.01",
    )
    add(
        "--defenses",
        nargs="+",
        metavar="NAME[=WEIGHTS]",
        help="none, srs and sor (the default), and dup-net=W, sor-ae=W and if-defense=W",
    )
    add("--adaptive", action="store_true", help="also attack through each defence")
    add(
        "--draws",
        type=int,
        metavar="N",
        help="with --adaptive, average each gradient over N orders of the points; default: 1",
    )
    add(
        "--transfer-from",
        metavar="SOURCE",
        help="use only the clouds made against this checkpoint, or in this folder",
    )
    add("--samples", type=int, metavar="N", help="test clouds to attack; default: all")
    add("--rounds", type=int, metavar="N", help="of Perturb's and Add's search; default: 10")
    add("--steps", type=int, metavar="N", help="to a round; default: 500, kNN 2,500, PGD 50")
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
        "adaptive",
        "draws",
    )
    checkpoints = split_sources(args)
    require(checkpoints, "attack needs a checkpoint")
    keep_freed_pages()
    cfg = config_from(args, work_dir=args.work_dir)
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    results = apis.attack(cfg, checkpoints, **given)
    print("\n\n".join(table.markdown() for table in attack_tables(results)))
