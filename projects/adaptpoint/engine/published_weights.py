"""Reads other projects' checkpoints without running any code from them."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, require
from ..io.files import PathLike, existing_file
from .checkpoint_format import unpickle_data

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


def _stand_in(name: str) -> type:
    def ignore(*_: Any) -> None:
        pass

    if name in _MAPPINGS:  # torch fills in only true dicts
        return type("Mapping", (), {"__new__": lambda *_: OrderedDict()})
    return type("Inert", (), {"__init__": ignore, "__setstate__": ignore})


def read_published_weights(path: PathLike) -> dict[str, Tensor]:
    """The tensors of another project's checkpoint, by their published keys."""
    require(
        torch.__version__ >= "2.6",
        "converting needs torch 2.6 or later: older ones cannot load safely",
    )
    existing_file(path)
    stand_ins: list[Any] = [(_stand_in(name), name) for name in (*_OBJECTS, *_MAPPINGS)]
    with torch.serialization.safe_globals(stand_ins):
        loaded = unpickle_data(path)
    for weights in [*map(loaded.get, _CONTAINERS), loaded] if isinstance(loaded, dict) else ():
        if (
            isinstance(weights, dict)
            and weights
            and all(
                isinstance(key, str) and isinstance(value, Tensor) for key, value in weights.items()
            )
        ):
            return weights
    raise InputError(f"{path}: holds no weights, at its top or under {', '.join(_CONTAINERS)}")
