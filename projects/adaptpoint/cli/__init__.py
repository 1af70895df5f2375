"""The `adaptpoint` command. Torch is imported only once a command runs."""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import InputError
from . import analysis, data, deployment, runs
from .arguments import import_projects


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "adaptpoint", description="Point-cloud recognition that survives real-world corruption."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (runs, data, deployment, analysis):
        module.add_commands(commands)
    return parser


def _start_up(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse and import, sparing the garbage collector what the imports make.

    Those objects all last, and searching them over and over would take a third of the start-up.
    """
    if "adaptpoint.apis" in sys.modules:
        return build_parser().parse_args(argv)
    gc.disable()
    try:
        args = build_parser().parse_args(argv)
        if args.run is not runs.list_configs:
            importlib.import_module("adaptpoint.apis")
        gc.freeze()
        return args
    finally:
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    args = _start_up(argv)
    try:
        import_projects(args)
        return args.run(args) or 0
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print(f"adaptpoint: error: {message}", file=sys.stderr)
    return 1
