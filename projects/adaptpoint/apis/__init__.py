"""What users call from Python. Each name loads its module on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .attacking import attack
    from .config import load_config
    from .conversion import convert
    from .exporting import export
    from .fetching import fetch
    from .inference import PointCloudInferencer
    from .pictures import show
    from .profiling import profile
    from .repeating import cross_validate, train_seeds
    from .reporting import report
    from .runs import test, train, write_suite
    from .scoring import score

_NAMES = {
    "attacking": ("attack",),
    "config": ("load_config",),
    "conversion": ("convert",),
    "exporting": ("export",),
    "fetching": ("fetch",),
    "inference": ("PointCloudInferencer",),
    "pictures": ("show",),
    "profiling": ("profile",),
    "repeating": ("cross_validate", "train_seeds"),
    "reporting": ("report",),
    "runs": ("test", "train", "write_suite"),
    "scoring": ("score",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
