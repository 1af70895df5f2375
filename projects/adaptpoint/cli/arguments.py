"""Arguments that several commands share."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..catalog import checkpoint_path

Run = Callable[[Namespace], int | None]

_CONFIG = "a config file, or a name from `adaptpoint list`"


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
    """A config, and the flags that change it."""
    parser.add_argument("config", help=_CONFIG)
    _add_overrides(parser)


def add_sources(parser: ArgumentParser, metavar: str, meaning: str) -> None:
    """Checkpoints, perhaps after a config. `split_sources` tells them apart."""
    parser.add_argument(
        "sources", nargs="+", metavar=metavar, help=f"{meaning}. CONFIG is {_CONFIG}"
    )
    _add_overrides(parser)


def split_sources(args: Namespace) -> list[str]:
    """Set `args.config`, which may be None, and return the checkpoints."""
    first, *rest = args.sources
    is_config = not (checkpoint_path(first) != Path(first) or _is_checkpoint(Path(first)))
    args.config = first if is_config else None
    return rest if is_config else args.sources


def _is_checkpoint(path: Path) -> bool:
    if path.suffix in (".py", ".json", ".yaml", ".yml"):
        return False
    return path.suffix in (".pth", ".pt") or path.is_file()


def _add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-root", metavar="D", help="the folder that holds the dataset's files"
    )
    add_up_axis(parser, "of a folder's scans; default: a checkpoint's own, or else z")
    add_columns(parser)
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=("size", "intensity", "color", "normals"),
        metavar="NAME",
        help="what the network gets besides positions: any of size, intensity, color and normals",
    )
    add_label_field(parser, "of part-labelled scans; default: label, part, class or classification")
    parser.add_argument(
        "--parts",
        nargs="+",
        metavar="LABEL=NAME",
        help="the part that each label stands for, such as 2=ground; default: its own name",
    )
    parser.add_argument(
        "--ignore-labels",
        nargs="+",
        metavar="LABEL",
        help="neither train on nor score their points",
    )
    add_options(parser)
    add_imports(parser)


def add_up_axis(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--up-axis", choices=("x", "y", "z"), type=str.lower, help=meaning)


def add_label_field(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--label-field", metavar="NAME", help=f"the field for the labels {meaning}")


def add_columns(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="LIST",
        help="for files that do not name x, y and z: such as _,x,y,z or x,y,z,intensity",
    )


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_Options,
        metavar="K=V",
        help="override settings of the config",
    )


def add_suite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--suite",
        metavar="NAME",
        help="pointcloud_c (default: the seven of ModelNet-C), modelnet40_c, or corruptions "
        "with commas between them",
    )


def add_imports(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="MODULE",
        help="a project of your own that is not installed as a plugin",
    )


def config_from(args: Namespace, options: dict[str, Any] | None = None, **overrides: Any) -> Any:
    """`options` are those that flags stand for. One that is not set changes nothing."""
    from ..apis import load_config

    given = {key: value for key, value in (options or {}).items() if value}
    return load_config(
        args.config,
        data_root=args.data_root,
        up_axis=args.up_axis,
        columns=args.columns,
        inputs=args.inputs,
        label_field=args.label_field,
        parts=args.parts,
        ignore_labels=args.ignore_labels,
        options=(args.cfg_options or {}) | given,
        **overrides,
    )
