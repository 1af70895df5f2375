"""Checkpoint files: mmengine's layout, holding plain data only. See docs/formats.md."""

import io
import json
import os
import pickle
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor, nn

from .. import __version__
from ..errors import InputError, NonFiniteError, require
from ..io.files import PathLike, existing_file, replacing

FORMAT_VERSION = 1
Checkpoint = dict[str, Any]


def plain(value: Any) -> Any:
    """Tensors on the CPU inside built-in containers: all that a weights-only load accepts."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # A class in a config becomes its registered name.
    return getattr(value, "__name__", None) or str(value)


def recipe_digest(cfg: Config) -> str:
    """Equal for runs that differ only in their seeds, folders and logging."""
    keys = (
        "model",
        "data_preprocessor",
        "optim_wrapper",
        "param_scheduler",
        "train_cfg",
        "train_dataloader",
        "finetune_from",
    )
    recipe = plain({key: cfg.get(key) for key in keys})
    (recipe["train_dataloader"] or {}).get("dataset", {}).pop("data_root", None)
    return f"{zlib.crc32(json.dumps(recipe, sort_keys=True, default=str).encode()):08x}"


def describe(cfg: Config, metainfo: dict[str, Any], seed: int | None) -> dict[str, Any]:
    """What a checkpoint needs, to be used without its config."""
    model = dict(cfg.get("model", {}))
    if "data_preprocessor" in cfg:
        model.setdefault("data_preprocessor", cfg.data_preprocessor)
    return {
        "config_name": Path(cfg.filename).stem if cfg.filename else None,
        "recipe": recipe_digest(cfg),
        "seed": seed,
        "model": plain(model),
        "dataset_meta": metainfo,
        "num_points": (cfg.get("test_dataloader") or {}).get("dataset", {}).get("num_points"),
    }


def write_checkpoint(checkpoint: Checkpoint, path: PathLike) -> None:
    """Write all of it or nothing, and never weights that are not finite."""
    checkpoint = plain(checkpoint)
    checkpoint["meta"] |= {"format_version": FORMAT_VERSION, "adaptpoint_version": __version__}
    for name, values in checkpoint["state_dict"].items():
        if not values.isfinite().all():
            raise NonFiniteError(f"{name} holds NaN or infinity")
    serialized = io.BytesIO()  # torch's own writer hides a full disk behind a RuntimeError
    torch.save(checkpoint, serialized)
    with replacing(path) as scratch:
        scratch.write_bytes(serialized.getbuffer())


def unpickle_data(path: PathLike) -> Any:
    """`torch.load` for tensors and built-in values alone."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: is damaged or holds more than plain data; loading it could run code"
        ) from None
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(f"{path}: is truncated, damaged or not a checkpoint") from error


def read_checkpoint(path: PathLike) -> Checkpoint:
    _check_container(existing_file(path))
    checkpoint = unpickle_data(path)
    meta = checkpoint.get("meta") if isinstance(checkpoint, dict) else None
    require(
        isinstance(meta, dict) and "format_version" in meta and "state_dict" in checkpoint,
        f"{path}: is not an adaptpoint checkpoint; `adaptpoint convert` reads published ones",
    )
    require(
        checkpoint["meta"]["format_version"] in range(1, FORMAT_VERSION + 1),
        f"{path}: was written by a newer adaptpoint; upgrade to read it",
    )
    checkpoint["meta"].pop("config", None)  # mmengine would execute it
    return checkpoint


def _check_container(path: Path) -> None:
    """Before torch 2.6 a weights-only load runs code from any container but the plain zip."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(path) as archive:
            is_plain = file.read(4) == b"PK\x03\x04" and not any(
                name.lower().endswith("constants.pkl") for name in archive.namelist()
            )
            is_whole = archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError, OSError):
        is_plain = is_whole = False
    require(
        is_plain and is_whole,
        f"{path}: is truncated, damaged or not an adaptpoint checkpoint "
        "(`adaptpoint convert` reads published ones)",
    )


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], origin: PathLike) -> None:
    """Load strictly, or say how the weights are those of another model."""
    own = model.state_dict()
    faults = [f"it lacks {key}" for key in own if key not in weights]
    faults += [f"it has an extra {key}" for key in weights if key not in own]
    faults += [
        f"its {key} has shape {tuple(weights[key].shape)}, not {tuple(values.shape)}"
        for key, values in own.items()
        if key in weights and weights[key].shape != values.shape
    ]
    if faults:
        more = f" (and {len(faults) - 1} more differences)" if len(faults) > 1 else ""
        raise InputError(f"{origin}: is a checkpoint for another model: {faults[0]}{more}")
    # Passing the model's own dict keeps the version marks that some torch modules look for.
    own.update(weights)
    model.load_state_dict(own)


def check_trained_on(
    meta: Mapping[str, Any], name: str, classes: Sequence[str], origin: object
) -> None:
    """Refuse a checkpoint whose classes are not those of the dataset `name`."""
    trained_on = meta["dataset_meta"]
    require(
        trained_on["classes"] == list(classes),
        f"{origin}: was trained on other classes ({trained_on['name']}: "
        f"{trained_on['classes'][:3]}...) than those of {name}",
    )


def weights_under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        key.removeprefix(prefix): values
        for key, values in weights.items()
        if key.startswith(prefix)
    }


def task_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The weights of the task model, whichever method trained it."""
    return weights_under(checkpoint["state_dict"], "task.") or checkpoint["state_dict"]


def load_backbone(model: Any, path: PathLike) -> None:
    weights = weights_under(task_weights(read_checkpoint(path)), "backbone.")
    load_weights(getattr(model, "task", model).backbone, weights, path)


def epoch_checkpoints(folder: PathLike) -> dict[int, Path]:
    """The `epoch_N.pth` files of a folder, earliest first."""
    matches = (
        (re.fullmatch(r"epoch_(\d+)\.pth", path.name), path) for path in Path(folder).glob("*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))
