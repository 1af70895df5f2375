"""Finds the shipped configs. It imports nothing heavy, so other projects' configs can call it."""

import difflib
import functools
import os
import re
import tempfile
from pathlib import Path

from .errors import InputError

_PACKAGE = Path(__file__).parent
# In a wheel the configs are inside the package, and in a checkout at its root.
CONFIGS = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)


def config_names() -> list[str]:
    """Such as `plain_pointnext_modelnet40`, and `ablations/…` for those in a folder."""
    names = (path.relative_to(CONFIGS).with_suffix("").as_posix() for path in CONFIGS.rglob("*.py"))
    return sorted(
        (name for name in names if not name.startswith("_")), key=lambda n: (n.split("/")[:-1], n)
    )


def config_path(name: str | os.PathLike[str]) -> str:
    """The file that a path, or the name of a shipped config, stands for."""
    if Path(name).is_file():
        return os.fspath(name)
    bare = Path(name).as_posix().removeprefix("configs/").removesuffix(".py")
    if not Path(name).is_absolute() and (CONFIGS / f"{bare}.py").is_file():
        return str(CONFIGS / f"{bare}.py")
    names = config_names()
    if len(same_stem := [known for known in names if known.endswith(f"/{bare}")]) == 1:
        return str(CONFIGS / f"{same_stem[0]}.py")
    if composed := _composed(bare, names):
        return composed
    close = difflib.get_close_matches(Path(bare).name, names, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise InputError(f"{name}: no such config file or name. {hint}`adaptpoint list` shows them all")


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="adaptpoint-")


def _composed(name: str, shipped: list[str]) -> str | None:
    """Any method goes with any backbone: its PointNeXt config, on that backbone's plain one."""
    if name.count("_") != 2:
        return None
    method, backbone, dataset = name.split("_")
    sibling, plain = f"{method}_pointnext_{dataset}", f"plain_{backbone}_{dataset}"
    if sibling not in shipped or plain not in shipped:
        return None
    text = (CONFIGS / f"{sibling}.py").read_text(encoding="utf-8")
    text = text.replace(f"plain_pointnext_{dataset}", plain)
    path = Path(_scratch().name, f"{name}.py")
    path.write_text(
        re.sub(r'"([\w/]+\.py)"', lambda base: repr(str(CONFIGS / base[1])), text), encoding="utf-8"
    )
    return str(path)
