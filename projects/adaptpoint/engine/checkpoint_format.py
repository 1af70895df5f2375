"""Checkpoint files: mmengine's layout, holding plain data only. See docs/formats.md."""

import io
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .. import __version__
from ..catalog import checkpoint_path
from ..configuration.settings import plain
from ..datasets.training_set import TrainingSet
from ..errors import InputError, NonFiniteError, require
from ..io.files import PathLike, existing_file, replacing
from ..io.weights import is_plain_archive, unpickle_data
from .migration import from_version_1

FORMAT_VERSION = 2
METHOD_PREFIX = "method."  # of a method's networks in `state_dict`; the model's keys are bare
INITIAL_IMITATOR = "initial_imitator"  # its weights before training, if the method has one
Checkpoint = dict[str, Any]

_META = {"settings": dict, "training_set": dict, "config_name": str, "num_points": int}
_DATASET_META = {"name": str, "classes": list, "up_axis": str, "unit_ball": bool}


def stamp(checkpoint: Checkpoint) -> None:
    """Turn a checkpoint into plain data in place, and mark it with today's format version."""
    checkpoint.update(plain(checkpoint))
    checkpoint["meta"] |= {"format_version": FORMAT_VERSION, "adaptpoint_version": __version__}


def write_checkpoint(checkpoint: Checkpoint, path: PathLike) -> None:
    """Write all of it or nothing, and never weights that are not finite."""
    checkpoint = dict(checkpoint)
    stamp(checkpoint)
    for name, values in checkpoint["state_dict"].items():
        if not values.isfinite().all():
            raise NonFiniteError(f"{name} holds NaN or infinity")
    serialized = io.BytesIO()  # torch's own writer hides a full disk behind a RuntimeError
    torch.save(checkpoint, serialized)
    with replacing(path) as scratch:
        scratch.write_bytes(serialized.getbuffer())


def read_checkpoint(path: PathLike) -> Checkpoint:
    """A checkpoint of any format version up to ours, checked and in today's shape."""
    file = existing_file(checkpoint_path(path))
    require(
        is_plain_archive(file),
        f"{file}: is truncated, damaged or not an adaptpoint checkpoint "
        "(`adaptpoint convert` reads published ones)",
    )
    return in_todays_format(unpickle_data(file), path)


def in_todays_format(checkpoint: Any, path: PathLike) -> Checkpoint:
    """Check a loaded checkpoint, and migrate it in place if need be."""
    meta = checkpoint.get("meta") if isinstance(checkpoint, dict) else None
    require(
        isinstance(meta, dict) and "format_version" in meta and "state_dict" in checkpoint,
        f"{path}: is not an adaptpoint checkpoint; `adaptpoint convert` reads published ones",
    )
    meta = checkpoint["meta"]
    require(
        meta["format_version"] in range(1, FORMAT_VERSION + 1),
        f"{path}: was written by a newer adaptpoint; upgrade to read it",
    )
    meta.pop("config", None)  # mmengine would execute it
    meta["config_name"] = meta.get("config_name") or "unnamed"
    try:
        if meta["format_version"] == 1 and "settings" not in meta:
            from_version_1(checkpoint)
        _check_meta(meta)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"{path}: its record is damaged at {error}; use another of the run's checkpoints"
        ) from error
    return checkpoint


def _check_meta(meta: dict[str, Any]) -> None:
    """Raises `KeyError` with the first entry that is missing or of the wrong type."""
    dataset = meta["dataset_meta"]
    parts = (
        {"parts": list, "part_owners": list} if meta["model"].get("type") == "PartSegmenter" else {}
    )
    for entries, types in ((meta, _META), (dataset, _DATASET_META | parts)):
        for key, kind in types.items():
            if not isinstance(entries.get(key), kind):
                raise KeyError(key)
    if meta["format_version"] > 1 and not isinstance(meta["defaults"], dict):
        raise KeyError("defaults")
    if not isinstance(TrainingSet(**meta["training_set"]).prints, Tensor):
        raise KeyError("training_set")


def weights_under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The weights whose keys start with `prefix`, without it."""
    return {
        key.removeprefix(prefix): values
        for key, values in weights.items()
        if key.startswith(prefix)
    }


def model_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The weights of the model, without those of the method that trained it."""
    weights = checkpoint["state_dict"]
    return {key: values for key, values in weights.items() if not key.startswith(METHOD_PREFIX)}
