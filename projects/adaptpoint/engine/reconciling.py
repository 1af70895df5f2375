"""Joins a checkpoint's record and what the user asks for into the one config that a command runs.

The record comes first. On top of it go the user's flags, changes made to the config in Python,
and whatever a file of the user's says that the recorded run's config did not.
"""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from .. import catalog
from ..configuration import RunConfig, origin_of
from ..configuration.composing import compose, dataset_config
from ..configuration.origin import Origin, default_work_dir, seed_of
from ..configuration.overrides import FOLDER_TYPES, dataset_settings, rescale_schedules
from ..configuration.settings import (
    Flat,
    copy_settings,
    differing,
    flatten,
    is_under,
    spelled,
    to_copy,
)
from ..datasets.folder_layout import subfolders
from ..errors import InputError, blaming, require
from ..io.files import PathLike
from .record import SEED, TESTING_STEPS, Meta, is_incidental, new_hooks, recorded, stored_settings
from .trust import check_stored

_FREE_ON_RESUMING = (
    "train_cfg.cuda_graph",
    *("train_cfg.max_epochs", "train_dataloader.batch_size", "train_dataloader.drop_last"),
    *("auto_scale_lr", "sync_bn", "optim_wrapper.amp", "optim_wrapper.accumulative_counts"),
    *("test_dataloader", "finetune_from"),
)
_SCORING = (
    "model",
    *TESTING_STEPS,
    "data_preprocessor.defenses",
    "test_dataloader",
    "test_evaluator",
    "tta_model",
)
_TRAINING = (
    *(
        "method",
        "optim_wrapper",
        "param_scheduler",
        "auto_scale_lr",
        "finetune_from",
        "freeze_backbone",
    ),
    *("train_dataloader", "train_cfg", "val_dataloader", "val_cfg", "val_evaluator"),
)
_DATASET = "test_dataloader.dataset"
_DIFFERENCES_SHOWN = 3


def for_resuming(cfg: Config, meta: Meta, checkpoint: PathLike) -> RunConfig:
    """The config that goes on from a checkpoint. Asking for another run than its own is refused."""
    origin = origin_of(cfg)
    record, defaults = _record_for(origin, meta)
    is_its_config = origin.is_named and _is_same_name(origin, meta)
    asked = _asked(cfg, record, {} if is_its_config else _stated(origin, record, defaults))
    if asked.get(SEED) is None:
        asked[SEED] = record[SEED]
    keys = (key for key in differing(record, asked) if not is_incidental(key))
    if changed := [key for key in keys if not is_under(key, *_FREE_ON_RESUMING)]:
        raise InputError(
            f"{checkpoint}: belongs to another run: {_described(changed, record, asked)}. "
            "Resume without that change, or start anew in another --work-dir"
        )
    resumed = _with_settings(cfg, asked, to_copy(recorded(flatten(cfg)), asked), meta, checkpoint)
    epochs = origin.overrides.epochs
    if epochs is None and asked["train_cfg.max_epochs"] == record["train_cfg.max_epochs"]:
        epochs = meta["max_epochs"]
    if epochs is not None:
        rescale_schedules(resumed, epochs)
    loaded = flatten(resumed)
    unscaled = {key: asked[key] for key in differing(asked, recorded(loaded))}
    resumed.remember(
        Origin(meta["config_name"], origin.is_named, defaults, loaded, unscaled=unscaled)
    )
    resumed.load_from = str(checkpoint)
    return resumed


def for_scoring(cfg: Config, meta: Meta, checkpoint: PathLike, *also: str) -> RunConfig:
    """The config that scores, attacks or draws a checkpoint.

    Args:
        cfg: What the user gave, which may be `load_config(None)`.
        meta: The checkpoint's.
        checkpoint: Its path.
        *also: Sections of the training recipe that are needed too, such as "method".
    """
    origin = origin_of(cfg)
    record, defaults = _record_for(origin, meta)
    found, wanted = record.get("model.backbone.type"), origin.defaults.get("model.backbone.type")
    require(
        not origin.is_named or _is_same_name(origin, meta) or wanted in (None, found),
        f"{checkpoint}: holds a {found}, not the {wanted} of {origin.name}; leave the config out",
    )
    stated = {} if origin.is_named else _stated(origin, record, defaults)
    if other := _other_test_set(origin, record, meta):
        record = {
            k: v for k, v in record.items() if not is_under(k, _DATASET, "test_evaluator")
        } | other
        stated = {k: v for k, v in stated.items() if not is_under(k, _DATASET) or k in other}
    asked = _asked(cfg, record, stated)
    if record.get("test_cfg.type") == "RestorationLoop":  # a defence's network has no suite
        also = (*also, "test_cfg")

    keys = to_copy(flatten(cfg), asked)
    wanted_keys = [key for key in keys if is_under(key, *_SCORING, *also)]
    scoring = _with_settings(cfg, asked, wanted_keys, meta, checkpoint)
    unused = [
        key
        for key in flatten(scoring)
        if is_under(key, *_TRAINING, "data_preprocessor") and not is_under(key, *_SCORING, *also)
    ]
    copy_settings({}, unused, scoring)
    scoring.custom_hooks = new_hooks(meta, _users_hooks(cfg, origin))
    if cfg.get("work_dir") in (None, default_work_dir(origin.name, seed_of(cfg))):
        scoring.work_dir = default_work_dir(meta["config_name"] or "", meta.get("seed"))
    scoring.resume, scoring.load_from = False, str(checkpoint)
    return scoring


def _users_hooks(cfg: Config, origin: Origin) -> list[Any]:
    """A named config's hooks are all for training."""
    shipped = {"settings": {"custom_hooks": origin.defaults.get("custom_hooks")}}
    hooks = cfg.get("custom_hooks") or []
    return new_hooks(shipped, hooks) if origin.is_named else hooks


def _is_same_name(origin: Origin, meta: Meta) -> bool:
    """Format version 1 left the folder out of a name."""
    name = Path(origin.name).name if meta["format_version"] == 1 else origin.name
    return name == meta["config_name"]


def _record_for(origin: Origin, meta: Meta) -> tuple[Flat, Flat]:
    """The recorded settings, and what they were in that run's config before any override."""
    record = stored_settings(meta)
    if meta["format_version"] > 1:
        return record, record | meta["defaults"]
    # Version 1 kept the networks and the clouds' form. The rest is as its config has it.
    is_given = origin.defaults.get("model.type") and (
        not origin.is_named or _is_same_name(origin, meta)
    )
    defaults = recorded(origin.defaults if is_given else flatten(_config_of_version_1(meta)))
    rest = Config(_nested(defaults), cfg_text=" ", filename=meta["config_name"])
    if is_given:
        origin.overrides.apply(rest)
    for dataset in dataset_settings(rest):
        if "up_axis" in dataset:
            dataset.update(up_axis=meta["dataset_meta"]["up_axis"], num_points=meta["num_points"])
    rest.merge_from_dict({f"{_DATASET}.num_points": meta["num_points"]})
    method = record.get("method.type")
    replaced = ["model", "data_preprocessor"]
    if method != defaults.get("method.type"):
        replaced.append("method")
    kept = {k: v for k, v in recorded(flatten(rest)).items() if not is_under(k, *replaced)}
    return kept | record, defaults | {"method.type": method}


def _config_of_version_1(meta: Meta) -> dict[str, Any]:
    """Composed from words alone, since a name in a checkpoint must never lead to a file."""
    word = meta["dataset_word"] if meta["dataset_word"] in catalog.words("dataset") else "folder"
    try:
        method, backbone, _ = meta["config_name"].split("_")
        return compose(method, backbone, word)
    except (ValueError, AttributeError):
        return compose("plain", "pointnext", word)


def _stated(origin: Origin, record: Flat, defaults: Flat) -> Flat:
    """Where a config departs both from the record and from the recorded run's config."""
    settings = recorded(origin.defaults)
    keys = set(differing(settings, record)).intersection(differing(settings, defaults))
    return {key: settings.get(key) for key in keys}


def _asked(cfg: Config, record: Flat, stated: Flat) -> Flat:
    origin, now = origin_of(cfg), flatten(cfg)
    asked = Config(_nested(record), cfg_text=" ", filename=cfg.filename)
    copy_settings({key: value for key, value in stated.items() if value is not None}, stated, asked)
    with blaming(cfg):
        replace(origin.overrides, work_dir=None).apply(asked)
    copy_settings(now, to_copy(origin.loaded, now), asked)
    return recorded(flatten(asked))


def _nested(flat: Flat) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    copy_settings(copy.deepcopy(flat), flat, nested)
    return nested


def _with_settings(
    cfg: Config, settings: Flat, keys: list[str], meta: Meta, checkpoint: PathLike
) -> RunConfig:
    """A copy of the user's config that has `settings` at `keys`, checked to run no new code."""
    joined = RunConfig.of(
        copy.deepcopy(dict(cfg.items())), cfg.filename or "run.py", meta["config_name"], False
    )
    copy_settings(settings, keys, joined)
    check_stored({key: settings[key] for key in keys if key in settings}, joined, cfg, checkpoint)
    return joined


def _other_test_set(origin: Origin, record: Flat, meta: Meta) -> Flat:
    """The test set's settings, if the user turns to another kind of dataset than the record's."""
    kind, root = f"{_DATASET}.type", origin.overrides.data_root
    settings, segments = origin.defaults, record.get("test_evaluator.type") == "PartIoU"
    if kind not in settings and root and _holds_class_folders(Path(root), meta):
        settings = flatten(dataset_config("folderparts" if segments else "folder"))
    if settings.get(kind) in (None, record.get(kind)):
        return {}
    other = {k: v for k, v in settings.items() if is_under(k, _DATASET, "test_evaluator")}
    if other[kind] in FOLDER_TYPES:  # scans reach the model as they do in `predict`
        form = {key: meta["dataset_meta"][key] for key in ("up_axis", "unit_ball")}
        other |= flatten({_DATASET: form | {"num_points": meta["num_points"]}})
    if inputs := meta["dataset_meta"].get("inputs"):
        other[f"{_DATASET}.inputs"] = inputs
    return other


def _holds_class_folders(root: Path, meta: Meta) -> bool:
    """A benchmark's release may have them too, but then beside its lists of shapes."""
    if not root.is_dir() or any(root.glob("*_test.txt")):
        return False
    folders = [inner for outer in subfolders(root) for inner in (outer, *subfolders(outer))]
    classes = {name.casefold() for name in meta["dataset_meta"]["classes"]}
    return any(folder.name.casefold() in classes for folder in folders)


def _described(keys: list[str], record: Flat, asked: Flat) -> str:
    """A part that is of another type differs in everything, so that alone is said."""
    for part in sorted(
        (key.removesuffix(".type") for key in keys if key.endswith(".type")), key=len
    ):
        if f"{part}.type" in keys:
            keys = [f"{part}.type", *(key for key in keys if not is_under(key, part))]
    differences = [
        f"its {key} is {spelled(record.get(key))}, not {spelled(asked.get(key))}"
        for key in keys[:_DIFFERENCES_SHOWN]
    ]
    return "; ".join(differences) + ("; and more" if len(keys) > _DIFFERENCES_SHOWN else "")
