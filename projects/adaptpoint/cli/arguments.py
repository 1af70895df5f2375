"""Arguments that several commands share."""

import importlib
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from ..errors import InputError

Run = Callable[[Namespace], int | None]


def add_command(commands: Any, name: str, run: Run) -> ArgumentParser:
    """The function's docstring is the command's help."""
    parser = commands.add_parser(
        name, help=(run.__doc__ or "").split("\n")[0], description=run.__doc__
    )
    parser.set_defaults(run=run)
    return parser


class _Options(Action):
    """mmengine's KEY=VALUE parser, imported late, and collected over repeats of the flag."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        from mmengine.config import DictAction

        for value in values:
            if "=" not in value:
                parser.error(f"{option_string} takes KEY=VALUE pairs, not {value!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a name from `adaptpoint list`")
    parser.add_argument(
        "--data-root", metavar="D", help="the folder that holds the dataset's files"
    )
    add_up_axis(parser, "of a folder's scans; default: z")
    add_options(parser)


def add_up_axis(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--up-axis", choices=("x", "y", "z"), type=str.lower, help=meaning)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_Options,
        metavar="K=V",
        help="override settings of the config",
    )


def config_from(args: Namespace, options: dict[str, Any] | None = None, **overrides: Any) -> Any:
    from ..apis import load_config

    given = {key: value for key, value in (options or {}).items() if value}
    return load_config(
        args.config,
        data_root=args.data_root,
        up_axis=args.up_axis,
        options=(args.cfg_options or {}) | given,
        **overrides,
    )


def add_imports(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="MODULE",
        help="a project whose parts the checkpoint uses",
    )


def import_projects(args: Namespace) -> None:
    for module in getattr(args, "imports", None) or ():
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module}: {error}") from None
