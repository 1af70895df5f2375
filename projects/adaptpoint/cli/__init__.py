"""The `adaptpoint` command. Torch is imported only once a command runs."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from .. import __version__
from ..catalog import import_project, load_plugins
from ..errors import InputError
from . import analysis, attacking, data, deployment, runs
from .start_up import import_for_inference, lasting_objects

_HEADLESS_OPENCV = (
    "pip uninstall -y opencv-python && "
    "pip install --force-reinstall --no-deps opencv-python-headless"
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "adaptpoint", description="Point-cloud recognition that survives real-world corruption."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (runs, data, deployment, attacking, analysis):
        module.add_commands(commands)
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """argparse stops collecting a list of positionals at the first flag."""
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(args, "sources") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.sources += rest
    return args


def _start_up(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse, and import what the command needs."""
    if "adaptpoint.apis" in sys.modules:
        return _parse(argv)
    with lasting_objects():
        args = _parse(argv)
        if args.run in (deployment.predict, deployment.export):
            if argv is None:  # from a shell, and not from a program that goes on afterwards
                import_for_inference()
            importlib.import_module("adaptpoint.apis.inference")
        elif args.run is not runs.list_configs or args.config:
            importlib.import_module("adaptpoint.apis.runs")
        return args


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. Bad input is one line; a fault in code is not."""
    try:
        args = _start_up(argv)
        load_plugins()
        for module in getattr(args, "imports", None) or ():
            import_project(module, "--import")
        return args.run(args) or 0
    except InputError as error:
        message = str(error)
    except ImportError as error:
        if not _is_opencv_without_a_display(error):
            raise
        message = f"mmengine's OpenCV needs a display library ({error}). Run: {_HEADLESS_OPENCV}"
    except BrokenPipeError:  # whoever read the output, such as `head`, has had enough
        return 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    # A path that is not UTF-8 would otherwise fail here.
    print(
        f"adaptpoint: error: {message}".encode(errors="backslashreplace").decode(), file=sys.stderr
    )
    return 1


def _is_opencv_without_a_display(error: ImportError) -> bool:
    libraries = ("libGL.so", "libgthread", "libglib", "libxcb", "libX11", "libSM.so")
    return any(name in str(error) for name in libraries)
