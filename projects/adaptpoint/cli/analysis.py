"""report, show and profile."""

import json
import os
from argparse import Namespace
from typing import Any

from ..errors import require
from .arguments import add_command, add_sources, add_suite, config_from, split_sources

_PICTURES = (
    "inputs",
    "corruptions",
    "imitator",
    "rsmix",
    "parts",
    "saliency",
    "spread",
    "features",
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "report", report)
    add = parser.add_argument
    add(
        "results",
        nargs="*",
        metavar="[NAME=]RESULTS",
        help="results.json files, or folders that hold them, in the order of the rows",
    )
    add("--out", metavar="D", help="also write report.md, .tex, .csv and .html into this folder")
    add("--baseline", metavar="RESULTS", help="take CE against this file, folder of seeds or row")
    add("--published", action="store_true", help="add the papers' rows on official suites")
    add("--paired", action="store_true", help="test each row against the baseline, or the first")
    add("--sort", choices=("clean", "mOA", "mCE"), help="put the best row first")

    parser = add_command(commands, "show", show)
    parser.add_argument("picture", choices=_PICTURES)
    add_sources(
        parser, "[CONFIG] [CHECKPOINT]", "imitator, parts, saliency and features need a checkpoint"
    )
    add = parser.add_argument
    add("--out", metavar="FILE", help="default: <picture>.png in the work folder")
    add("--count", type=int, default=6, metavar="N", help="clouds (features: classes); default: 6")
    add("--severity", type=int, metavar="S", help="of the corruptions in features; default: 5")
    add("--seed", type=int, default=0, metavar="S", help="chooses the clouds")
    add_suite(parser)

    parser = add_command(commands, "profile", profile)
    add_sources(parser, "CONFIG | CHECKPOINT", "a benchmark's files are not needed")
    add = parser.add_argument
    add("--points", type=int, metavar="N", help="in a cloud; default: as in testing")
    add("--batch-size", type=int, default=1, metavar="B", help="for time and memory; default: 1")
    add("--device", metavar="D", help="default: a GPU if there is one")
    add("--json", action="store_true", help="print one JSON object")


def report(args: Namespace) -> None:
    """Turn results into the papers' tables: Markdown, LaTeX, CSV and an HTML page."""
    from .. import apis

    options = {name: getattr(args, name) for name in ("published", "paired", "sort")}
    sources = [_with_name(text) for text in args.results]
    print(apis.report(sources, args.out, args.baseline, **options), end="")


def _with_name(text: str) -> str | tuple[str, str]:
    """Splits NAME=PATH. Either of the two may hold an equals sign itself."""
    splits = [(text[:at], text[at + 1 :]) for at, char in enumerate(text) if char == "="]
    splits = [(name, path) for name, path in splits if name and path]
    if not splits or os.path.lexists(text):
        return text
    return next((split for split in splits if os.path.lexists(split[1])), splits[0])


def show(args: Namespace) -> None:
    """Draw clouds: a config's inputs, the corruptions, an imitator's work, and more."""
    from .. import apis

    checkpoint = _one_checkpoint(args, "show")
    options = {name: getattr(args, name) for name in ("count", "seed", "suite", "severity")}
    out = apis.show(args.picture, config_from(args), args.out, checkpoint, **options)
    print(f"Wrote {out}")


def profile(args: Namespace) -> None:
    """Give a model's parameters, multiply-adds, latency and peak memory."""
    from .. import apis
    from ..engine.devices import keep_freed_pages
    from ..evaluation.profiling import format_profile

    checkpoint = _one_checkpoint(args, "profile")
    keep_freed_pages()
    options = {name: getattr(args, name) for name in ("points", "batch_size", "device")}
    costs = apis.profile(config_from(args), checkpoint, **options)
    print(json.dumps(costs, indent=1) if args.json else format_profile(costs))


def _one_checkpoint(args: Namespace, command: str) -> str | None:
    checkpoints = split_sources(args)
    require(
        len(checkpoints) < 2, f"{command} takes one checkpoint, with or without a config before it"
    )
    return checkpoints[0] if checkpoints else None
