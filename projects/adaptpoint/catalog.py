"""Finds configs, the words of their names, and the shipped weights. It imports nothing heavy."""

import functools
import importlib.metadata
import os
import tempfile
from pathlib import Path

from .errors import InputError

_PACKAGE = Path(__file__).parent
# In a wheel the configs are inside the package, and in a checkout at its root.
CONFIGS = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)
BASE = CONFIGS / "_base_"
_WEIGHTS = _PACKAGE / "weights"

# The kinds of word in a name, in their order, and the folder that holds each kind.
WORD_FOLDERS = {"method": "methods", "backbone": "models", "dataset": "datasets"}
_PLUGIN_GROUP = "adaptpoint.plugins"
_word_roots = [BASE]


def add_words(folder: str | os.PathLike[str]) -> None:
    """Let another package's methods, backbones and datasets join the config names.

    Args:
        folder: Holds any of `methods/`, `models/` and `datasets/`, with a config `<word>.py` for
            each word. A word has no underscore, and cannot replace one that exists.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    if Path(folder) not in _word_roots:
        _word_roots.append(Path(folder))


@functools.cache
def load_plugins() -> None:
    """Import the installed packages that have an `adaptpoint.plugins` entry point."""
    for plugin in importlib.metadata.entry_points(group=_PLUGIN_GROUP):
        plugin.load()


def import_project(module: str, asker: str, optional: bool = False) -> None:
    """Import a user's module. If it is missing, that is bad input; if it is broken, a traceback."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not optional:
            raise InputError(f"{asker}: cannot import {module}: {error}") from None


def word_files(kind: str) -> dict[str, Path]:
    """The configs of a "method", "backbone" or "dataset", by `<word>` or `<word>_<variant>`."""
    load_plugins()
    files: dict[str, Path] = {}
    for root in _word_roots:
        for path in sorted(Path(root, WORD_FOLDERS[kind]).glob("[!_]*.py")):
            if path.stem in files:
                raise InputError(f"{path}: the {kind} {path.stem!r} is taken by {files[path.stem]}")
            files[path.stem] = path
    return files


def words(kind: str) -> list[str]:
    """The words for a "method", "backbone" or "dataset"."""
    return sorted({stem.partition("_")[0] for stem in word_files(kind)})


def config_names() -> list[str]:
    """The shipped files, such as `plain_pointnext_modelnet40`, and `ablations/…` in a folder."""
    paths = sorted(CONFIGS.rglob("*.py"), key=lambda path: (path.parent, path.name))
    names = (path.relative_to(CONFIGS).with_suffix("").as_posix() for path in paths)
    return [name for name in names if not name.startswith("_")]


def weights_names() -> list[str]:
    """The shipped weights."""
    return sorted(path.stem for path in _WEIGHTS.glob("*.pth"))


def checkpoint_path(name: str | os.PathLike[str]) -> Path:
    """The file of the shipped weights that have this name, or else the path itself."""
    is_shipped = os.fspath(name) in weights_names() and not Path(name).is_file()
    return _WEIGHTS / f"{os.fspath(name)}.pth" if is_shipped else Path(name)


def config_path(name: str | os.PathLike[str]) -> str:
    """A file for any config name, for a `_base_` that mmengine alone has to read.

    A name with no shipped file is written out, and the file lasts as long as the process.
    """
    from .configuration import read_config

    cfg = read_config(name)
    if Path(cfg.filename).is_file():
        return cfg.filename
    path = Path(_scratch().name, cfg.filename)
    cfg.dump(path)
    return str(path)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="adaptpoint-")
