"""What mmengine 0.10 and mmcv 2.2, their latest releases, still expect of Python."""

import importlib.util
import pkgutil
from importlib.abc import Loader


def restore_find_loader() -> None:
    """Python 3.14 removed `pkgutil.find_loader`, by which both look for mmcv's compiled ops."""
    vars(pkgutil).setdefault("find_loader", _find_loader)


def _find_loader(name: str) -> Loader | None:
    spec = importlib.util.find_spec(name)
    return spec.loader if spec else None
