"""Point-cloud recognition that survives real-world corruption."""

import importlib
from types import ModuleType

__version__ = "0.2.0"

_SUBPACKAGES = (
    *("ops", "geometry", "io", "configuration", "datasets", "transforms", "models", "evaluation"),
    *("adversarial", "visualization", "engine", "apis", "registry"),
)


def __getattr__(name: str) -> ModuleType:
    """Load a subpackage on first use, so that `import adaptpoint` does not import torch."""
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
