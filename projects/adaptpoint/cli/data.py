"""fetch and corrupt."""

import shlex
from argparse import Namespace
from typing import Any

from ..releases import RELEASES
from .arguments import add_command, add_config, add_suite, config_from


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "fetch", fetch)
    parser.add_argument("name", choices=RELEASES, type=lambda name: name.lower().replace("-", "_"))
    parser.add_argument(
        "--from",
        dest="source",
        metavar="SOURCE",
        help="a zip or tar file, a folder or a URL; default: the benchmark's own link",
    )
    parser.add_argument(
        "--out", default="data", metavar="D", help="where its folder goes; default: data"
    )

    parser = add_command(commands, "corrupt", corrupt)
    add_config(parser)
    parser.add_argument("--out", required=True, metavar="D", help="the folder for its files")
    add_suite(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")


def fetch(args: Namespace) -> None:
    """Download or import a benchmark, check it, and lay it out."""
    from .. import apis

    root, test_clouds, remarks = apis.fetch(args.name, args.source, args.out)
    flag = "--corrupted-root" if RELEASES[args.name].is_suite else "--data-root"
    print(f"{args.name} is in place and reads whole, with {test_clouds:,} test clouds.", *remarks)
    print(f"Use it with {flag} {shlex.quote(str(root))}")


def corrupt(args: Namespace) -> None:
    """Write a corrupted suite of a config's test set, in the official layout."""
    from .. import apis
    from ..datasets.suite_kinds import DEFAULT_SUITE

    apis.write_suite(config_from(args), args.out, args.seed, args.suite or DEFAULT_SUITE)
    print(
        f"Wrote a generated suite (seed {args.seed}) to {args.out}. "
        "It is not the official benchmark."
    )
