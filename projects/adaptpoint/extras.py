"""Optional dependencies."""

import importlib
from types import ModuleType

from .errors import InputError

_INSTALL = {
    "wandb": "pip install wandb",
    "spconv": 'pip install ".[spconv]", in the adaptpoint checkout, under Python 3.13 or older',
    "mmdet3d": "pip install mmdet3d==1.4.0, beside the compiled mmcv 2.1 (see docs/extending.md)",
}


def import_extra(module: str, user: str) -> ModuleType:
    package = module.split(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{user} needs {package} ({error}). Install it: {_INSTALL[package]}"
        ) from None
