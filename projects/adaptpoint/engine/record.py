"""A run's record: the part of a checkpoint's `meta` that says what was trained, and how."""

import json
import zlib
from typing import Any

from mmengine.config import Config

from ..configuration.origin import origin_of
from ..configuration.overrides import dataset_settings
from ..configuration.settings import (
    Flat,
    copy_settings,
    differing,
    flatten,
    is_under,
    is_unset,
    plain,
)
from ..datasets.foreign import metainfo_of
from ..datasets.training_set import TrainingSet

Meta = dict[str, Any]

# These belong to one start of the program, and are never taken from a checkpoint.
_NOT_RECORDED = (
    *("work_dir", "resume", "load_from", "launcher", "env_cfg", "experiment_name"),
    *("visualizer", "log_level", "log_processor", "default_hooks.checkpoint.out_dir"),
    *("default_scope", "runner_type", "custom_imports", "when_composed"),
)
# These change neither the weights nor what a score means.
_INCIDENTAL = (
    *(
        "val_dataloader",
        "val_cfg",
        "val_evaluator",
        "train_cfg.cuda_graph",
        "train_cfg.val_begin",
        "train_cfg.val_interval",
    ),
    *("test_cfg", "test_evaluator", "tta_model", "data_preprocessor.defenses"),
    *("test_dataloader.batch_size", "test_dataloader.sampler", "test_dataloader.collate_fn"),
    *(
        f"default_hooks.{name}"
        for name in ("logger", "checkpoint", "timer", "runtime_info", "record", "finishing")
    ),
    *("find_unused_parameters", "compile"),
)
_INCIDENTAL_IN_A_LOADER = (
    "data_root",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
)
TESTING_STEPS = tuple(
    f"data_preprocessor.{key}" for key in ("type", "test_transforms", "front_end")
)
SEED = "randomness.seed"


def recorded(flat: Flat) -> Flat:
    """Those of a config's settings that a checkpoint keeps."""
    return {key: value for key, value in flat.items() if not is_under(key, *_NOT_RECORDED)}


def is_incidental(key: str) -> bool:
    """Whether two runs that differ in this setting alone are the same run."""
    in_loader = "_dataloader." in key and key.endswith(_INCIDENTAL_IN_A_LOADER)
    return in_loader or is_under(key, *_INCIDENTAL)


def describe(
    cfg: Config, dataset: Any, trained: TrainingSet, seed: int | None, **facts: Any
) -> Meta:
    """The record of a run, less its progress.

    Args:
        cfg: The run's config.
        dataset: The training set.
        trained: Every cloud that the weights learn from.
        seed: The run's.
        **facts: What else sets the run apart from one with the same config.
    """
    origin, flat = origin_of(cfg), recorded(flatten(cfg))
    seeds = [SEED, *(key for key in flat if key.endswith(".run_seed"))]
    recipe = {k: value for k, value in flat.items() if k not in seeds and not is_incidental(k)}
    recipe = plain(
        {key: value for key, value in (recipe | facts).items() if not is_unset(key, value)}
    )
    # Schedules are kept as the config had them, so that any number of epochs can scale them anew.
    if set(origin.unscaled).isdisjoint(differing(origin.loaded, flat)):
        flat |= origin.unscaled
    settings: dict[str, Any] = {}
    copy_settings(plain(flat), flat, settings)
    model = settings.pop("model", {})
    model = model if isinstance(model, dict) else {}  # a module cannot be described
    model.setdefault("data_preprocessor", settings.pop("data_preprocessor", {}))
    test_set: Any = next(dataset_settings(cfg, ["test_dataloader", "train_dataloader"]), {})
    defaults = recorded(origin.defaults)
    return {
        "config_name": origin.name,
        "seed": seed,
        "model": model,
        "settings": settings,
        "defaults": plain({key: defaults.get(key) for key in differing(defaults, flat)}),
        "recipe": f"{zlib.crc32(json.dumps(recipe, sort_keys=True, default=str).encode()):08x}",
        "recipe_settings": recipe,
        "dataset_meta": metainfo_of(dataset),
        "num_points": test_set.get("num_points") or len(dataset[0]["points"]),
        "training_set": trained.as_data(),
    }


def stored_settings(meta: Meta) -> Flat:
    """A record's settings, with the model and its preprocessing where a config has them."""
    model = dict(meta["model"])
    steps = model.pop("data_preprocessor", None) or None
    flat = flatten({**meta["settings"], "model": model, "data_preprocessor": steps})
    flat = {key: value for key, value in flat.items() if value is not None or "." in key}
    return recorded(flat) | {SEED: meta.get("seed")}


def provenance(meta: Meta, cfg: Config) -> dict[str, Any]:
    """What a results file says about the weights that `cfg` scores."""
    return {
        "config": meta["config_name"],
        "recipe": meta.get("recipe"),
        **{key: meta.get(key) for key in ("seed", "epoch", "max_epochs")},
        "shots": meta["dataset_meta"].get("shots"),
        "settings": json.loads(json.dumps(meta.get("recipe_settings", {}), default=str)),
        "changes": json.loads(json.dumps(plain(_changes(meta, cfg)), default=str)),
    }


def _changes(meta: Meta, cfg: Config) -> Flat:
    """How scoring by `cfg` departs from the record."""
    before, now = stored_settings(meta), flatten(cfg)
    dataset = "test_dataloader.dataset"
    sections = ["model", *TESTING_STEPS]
    if before.get(f"{dataset}.type") == now.get(f"{dataset}.type"):
        sections.append(dataset)
    else:  # of another dataset's settings, only these can be compared
        facts = {"num_points": meta["num_points"], "up_axis": meta["dataset_meta"]["up_axis"]}
        before |= {f"{dataset}.{key}": value for key, value in facts.items()}
        sections += [key for key in (f"{dataset}.{name}" for name in facts) if key in now]
    keys = (key for key in differing(before, now) if is_under(key, *sections))
    changes = {key: now.get(key) for key in keys if not is_incidental(key)}
    if hooks := new_hooks(meta, now.get("custom_hooks")):
        changes["custom_hooks"] = hooks
    return changes


def new_hooks(meta: Meta, hooks: Any) -> list[Any]:
    """Those of a config's custom hooks that are of no kind that the recorded run had."""
    kinds = [
        hook.get("type")
        for hook in meta["settings"].get("custom_hooks") or ()
        if isinstance(hook, dict)
    ]
    return [
        hook
        for hook in hooks or ()
        if not isinstance(hook, dict) or plain(hook.get("type")) not in kinds
    ]
