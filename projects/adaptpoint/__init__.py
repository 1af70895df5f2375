"""Point-cloud recognition that survives real-world corruption."""

import importlib
from types import ModuleType

__version__ = "0.1.0"

_SUBPACKAGES = frozenset(
    {"apis", "datasets", "engine", "evaluation", "geometry", "io", "models", "ops", "registry"}
    | {"adversarial", "transforms", "visualization"}
)


def __getattr__(name: str) -> ModuleType:
    """Load a subpackage on first use, so that `import adaptpoint` does not import torch."""
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
