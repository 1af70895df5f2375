"""Reads a config file, or merges `<method>_<backbone>_<dataset>` from one config for each word."""

import copy
import difflib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from .. import catalog
from ..errors import InputError, require
from .origin import RunConfig
from .overrides import DATASET_FLAGS, LOADERS, Overrides
from .settings import is_under

Settings = dict[str, Any]

_DATASET_DEFAULTS = "when_composed"
_DEFAULT_SCHEDULE = "adamw_50e"
_FROM_CHECKPOINT = (
    *("model", "method", "data_preprocessor", "test_evaluator", *LOADERS),
    *("optim_wrapper", "param_scheduler", "train_cfg"),
)
# Half of one recipe's optimiser on top of another's would be neither.
_TAKEN_WHOLE = ("optim_wrapper", "param_scheduler")
_HEAD_SIZES = ("num_classes", "num_parts")  # the dataset's, even if a method replaces the head


def read_config(name: str | os.PathLike[str]) -> RunConfig:
    """The config that a path, a shipped file's name or any three words stand for.

    A file with `extends = "<name>"` is merged on top of that config, as on top of a `_base_`.
    """
    if Path(name).is_file():
        return _from_file(Path(name), _is_shipped(Path(name).resolve()))
    bare = Path(name).as_posix().removeprefix("configs/").removesuffix(".py")
    shipped = catalog.config_names()
    for candidate in (bare, f"ablations/{bare}"):
        if candidate in shipped:
            return read_config(catalog.CONFIGS / f"{candidate}.py")
    bare = bare.removeprefix("ablations/")
    if "/" in bare or bare.count("_") != 2:
        raise InputError(f"{name}: no such config file or name. {_hint(Path(bare).name, shipped)}")
    return RunConfig.of(compose(*bare.split("_")), f"{bare}.py", bare, is_named=True)


def blank_config(overrides: Overrides) -> RunConfig:
    """The runtime alone, for commands that take the rest from a checkpoint.

    Overrides of anything else wait in its origin until that is known.
    """
    cfg = RunConfig.of(_read(catalog.BASE / "runtime.py"), "checkpoint.py", "", is_named=True)
    for_runtime = {k: v for k, v in overrides.options.items() if not is_under(k, *_FROM_CHECKPOINT)}
    cfg = cfg.overridden(
        replace(
            overrides,
            **dict.fromkeys(DATASET_FLAGS),  # type: ignore[arg-type]
            inputs=(),
            defenses=(),
            amp=False,
            options=for_runtime,
        )
    )
    cfg.remember(cfg.origin._replace(overrides=overrides))
    return cfg


def compose(method: str, backbone: str, dataset: str) -> Settings:
    """Merge the runtime, the dataset, the backbone and the method, in that order."""
    _check_words(method=method, backbone=backbone, dataset=dataset)
    data = _read(catalog.word_files("dataset")[dataset])
    defaults = data.pop(_DATASET_DEFAULTS, {})
    variants = [dataset, *defaults.pop("variants", ())]
    schedule = _read(catalog.BASE / f"schedules/{defaults.pop('schedule', _DEFAULT_SCHEDULE)}.py")
    blank_model = {"model": {"type": "Classifier", "head": {"num_classes": None}}}
    settings: Settings = {}
    for piece in (_read(catalog.BASE / "runtime.py"), schedule, blank_model, data, defaults):
        settings = _merged(settings, piece)

    task = settings["model"]["type"]
    network = _read(_variant("backbone", backbone, variants))
    if not _is_for(task, network):  # its head and recipe were made for another task
        network = {"model": {"backbone": network["model"]["backbone"]}}
    training = _read(_variant("method", method, variants))
    require(
        _is_for(task, training),
        f"{method}_{backbone}_{dataset}: the method {method!r} cannot train a {task}",
    )
    sizes = {key: size for key, size in settings["model"]["head"].items() if key in _HEAD_SIZES}
    settings = _merged(_merged(settings, network), training)
    settings["model"]["head"] = sizes | settings["model"].get("head", {})
    return settings


def dataset_config(dataset: str) -> Config:
    """The loaders and the metric of a dataset, by its word."""
    known = catalog.words("dataset")
    require(dataset in known, f"dataset must be one of {', '.join(known)}, not {dataset!r}")
    return Config(_read(catalog.word_files("dataset")[dataset]))


def _check_words(**chosen: str) -> None:
    for kind, word in chosen.items():
        if word not in (known := catalog.words(kind)):
            close = difflib.get_close_matches(word, known, 1)
            hint = (
                f"Did you mean {'_'.join((chosen | {kind: close[0]}).values())}? " if close else ""
            )
            raise InputError(
                f"{'_'.join(chosen.values())}: no such config file, and {word!r} is no {kind}. "
                f"{hint}`adaptpoint list` shows the words"
            )


def _hint(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return (f"Did you mean {close[0]}? " if close else "") + "`adaptpoint list` shows the names"


def _variant(kind: str, word: str, variants: Sequence[str]) -> Path:
    """`<word>_<variant>.py` for the first variant that has one, or else the word's usual file."""
    files = catalog.word_files(kind)
    others = [stem for stem in files if stem.startswith(f"{word}_")]
    stems = [*(f"{word}_{variant}" for variant in variants), word, *others]
    return next(files[stem] for stem in stems if stem in files)


def _is_for(task: str, piece: Settings) -> bool:
    """A task model of the user's own is taken on trust."""
    named = piece.get("model", {}).get("type", task)
    return named == task or not {named, task} <= {"Classifier", "PartSegmenter"}


def _merged(base: Settings, piece: Settings) -> Settings:
    kept = {key: value for key, value in base.items() if not (key in _TAKEN_WHOLE and key in piece)}
    return _inherited(kept, piece)


def _inherited(base: Settings, child: Settings) -> Settings:
    """mmengine's merge of a file with its `_base_`, in which `_delete_=True` replaces a dict."""
    merged = Config(copy.deepcopy(base))
    merged.merge_from_dict(copy.deepcopy(child), allow_list_keys=False)
    return merged.to_dict()


def _is_shipped(path: Path) -> bool:
    """A user's own file may lie in a checkout's `configs/` too, but has a name of another form."""
    if not path.is_relative_to(catalog.CONFIGS.resolve()):
        return False
    words = path.stem.split("_")
    if path.parent.name == "ablations":
        return words[0] == "adaptpoint"
    kinds = zip(words, catalog.WORD_FOLDERS, strict=False)
    return len(words) == 3 and all(word in catalog.words(kind) for word, kind in kinds)


def _from_file(path: Path, is_shipped: bool) -> RunConfig:
    settings = _read(path)
    if (parent := settings.pop("extends", None)) is not None:
        require(not Path(parent).is_file(), f"{path}: `extends` takes a name; a file is a `_base_`")
        try:
            settings = _inherited(read_config(parent).to_dict(), settings)
        except TypeError as error:
            raise InputError(f"{path}: cannot extend {parent}: {error}") from error
    settings.pop(_DATASET_DEFAULTS, None)
    in_folder = is_shipped and path.resolve().parent.name == "rsmix_paper"
    name = f"rsmix_paper/{path.stem}" if in_folder else path.stem
    return RunConfig.of(settings, str(path), name, is_named=is_shipped)


def _read(path: Path) -> Settings:
    try:
        cfg = Config.fromfile(path, import_custom_modules=False)
    except Exception as error:  # a config is a program, and can fail in any way
        raise InputError(f"{path}: cannot be read as a config: {error}") from error
    # Not through `to_dict`, which would turn the classes of mmengine's newer dialect into text.
    settings = dict(cfg.items())
    imports = settings.get("custom_imports") or {}
    modules = imports.get("imports") or ()
    for module in [modules] if isinstance(modules, str) else modules:
        catalog.import_project(module, str(path), imports.get("allow_failed_imports", False))
    return settings
