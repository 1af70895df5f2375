"""Reads files that torch saved, without running any code from them."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeGuard

import torch
from torch import Tensor

from ..errors import InputError, require
from .files import PathLike, existing_file
from .legacy_weights import is_legacy_file, load_legacy_file

_CONTAINERS = ("model", "model_state", "model_state_dict", "base_model", "state_dict")
# What training scripts save beside the weights. Each name is given a stand-in that does nothing.
_OBJECTS = (
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *("numpy.dtype", "numpy.ndarray", "builtins.getattr", "argparse.Namespace"),
    "mmengine.logging.history_buffer.HistoryBuffer",
)
_MAPPINGS = ("yacs.config.CfgNode", "easydict.EasyDict", "collections.defaultdict", "builtins.dict")


def read_weights(path: PathLike) -> dict[str, Tensor]:
    """The state dict in a checkpoint, be it ours, mmengine's or a published one."""
    file = existing_file(path)
    stand_ins = {name: _stand_in(name) for name in (*_OBJECTS, *_MAPPINGS)}
    if is_legacy_file(file):
        with _naming_faults(path):
            loaded = load_legacy_file(file, stand_ins)
    else:
        with _allowing(stand_ins, file):
            loaded = unpickle_data(path)
    if isinstance(loaded, dict):
        for candidate in [*map(loaded.get, _CONTAINERS), loaded]:
            if _is_state_dict(candidate):
                return candidate
    raise InputError(f"{path}: holds no weights, at its top or under {', '.join(_CONTAINERS)}")


def unpickle_data(path: PathLike) -> Any:
    """`torch.load` for tensors and built-in values alone."""
    with _naming_faults(path):
        return torch.load(path, map_location="cpu", weights_only=True)


@contextmanager
def _naming_faults(path: PathLike) -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: is damaged or holds more than plain data; loading it could run code"
        ) from None
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(f"{path}: is truncated, damaged or not a checkpoint") from error


def is_plain_archive(path: Path) -> bool:
    """Whether the file is an undamaged zip, as `torch.save` writes it, and no TorchScript.

    Before torch 2.6, a weights-only load runs code from any other container.
    """
    try:
        with path.open("rb") as file, zipfile.ZipFile(path) as archive:
            is_script = any(name.lower().endswith("constants.pkl") for name in archive.namelist())
            return file.read(4) == b"PK\x03\x04" and not is_script and archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError, OSError):
        return False


def _allowing(stand_ins: dict[str, type], path: Path) -> AbstractContextManager[object]:
    if torch.__version__ < "2.6":
        require(is_plain_archive(path), f"{path}: is truncated, damaged or not a checkpoint")
        return nullcontext()
    return torch.serialization.safe_globals([(kind, name) for name, kind in stand_ins.items()])


def _stand_in(name: str) -> type:
    def ignore(*_: Any) -> None:
        pass

    if name in _MAPPINGS:  # torch fills in only true dicts
        return type("Mapping", (), {"__new__": lambda *_: OrderedDict()})
    return type("Inert", (), {"__init__": ignore, "__setstate__": ignore})


def _is_state_dict(candidate: object) -> TypeGuard[dict[str, Tensor]]:
    if not isinstance(candidate, dict) or not candidate:
        return False
    return all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in candidate.items()
    )
