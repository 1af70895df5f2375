"""Loading a config and applying the usual overrides."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..catalog import CONFIGS, config_path
from ..errors import InputError, blaming, require
from ..io.files import PathLike

_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
# What a runner reads from a config, beyond the keys that every shipped config has.
_OPTIONAL_KEYS = frozenset(
    {"work_dir", "load_from", "resume", "launcher", "val_dataloader", "val_cfg", "val_evaluator"}
    | {"custom_hooks", "custom_imports", "visualizer", "log_level", "experiment_name", "env_cfg"}
    | {
        "sync_bn",
        "find_unused_parameters",
        "auto_scale_lr",
        "param_scheduler",
        "compile",
        "finetune_from",
    }
)


def load_config(
    config: PathLike,
    *,
    data_root: PathLike | None = None,
    corrupted_root: PathLike | None = None,
    up_axis: str | None = None,
    work_dir: PathLike | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    amp: bool = False,
    tta: bool = False,
    defenses: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Read a config file, or a shipped config by name. `options` has dotted keys."""
    path = config_path(config)
    try:
        cfg = Config.fromfile(path)
    except Exception as error:  # a config is a program, and can fail in any way
        raise InputError(f"{path}: cannot be read as a config: {error}") from error

    with blaming(cfg):
        for key in options or {}:
            top = key.split(".")[0]
            require(
                top in cfg or top in _OPTIONAL_KEYS, f"{path}: has no setting {top!r} to override"
            )
        cfg.merge_from_dict(dict(options or {}))
        cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(path).stem))
        if data_root is not None:
            _set_on_datasets(cfg, "data_root", str(data_root))
        if up_axis is not None:
            _set_on_datasets(cfg, "up_axis", up_axis)
        if corrupted_root is not None:
            cfg.test_cfg.corrupted_root = str(corrupted_root)
        if seed is not None:
            require(0 <= seed < 2**32, f"the seed must lie between 0 and 2^32 - 1, not {seed}")
            cfg.merge_from_dict({"randomness.seed": seed})
        if epochs is not None:
            rescale_schedules(cfg, epochs)
        if tta:
            voting = {"type": "PrepareTTAHook", "tta_cfg": cfg.tta_model}
            cfg.custom_hooks = [*cfg.get("custom_hooks", ()), voting]
        if defenses:
            steps = [
                *cfg.data_preprocessor.get("defenses", ()),
                *({"type": name.upper()} for name in defenses),
            ]
            cfg.data_preprocessor.defenses = steps
        if amp:
            single = "optimizer" in cfg.optim_wrapper
            for wrapper in [cfg.optim_wrapper] if single else cfg.optim_wrapper.values():
                if isinstance(wrapper, dict):
                    wrapper["amp"] = True
    return cfg


def dataset_config(dataset: str) -> Config:
    """The loaders and the metric of a dataset, by the last word of a config's name."""
    folder = CONFIGS / "_base_/datasets"
    known = sorted({path.stem for path in folder.glob("*.py")} - {"loaders"})
    require(dataset in known, f"dataset must be one of {', '.join(known)}, not {dataset!r}")
    return Config.fromfile(folder / f"{dataset}.py")


def _set_on_datasets(cfg: Config, key: str, value: str) -> None:
    datasets = [cfg[loader]["dataset"] for loader in _LOADERS if cfg.get(loader)]
    datasets = [dataset for dataset in datasets if key in dataset]
    require(datasets, f"{cfg.filename}: its dataset takes no {key.replace('_', ' ')}")
    for dataset in datasets:
        dataset[key] = value


def rescale_schedules(cfg: Config, epochs: int) -> None:
    """Set the number of epochs, and stretch every schedule to match."""
    require(epochs > 0, f"the number of epochs must be positive, not {epochs}")
    stretch = Fraction(epochs, cfg.train_cfg.max_epochs)
    cfg.train_cfg.max_epochs = epochs

    def visit(node: Any) -> None:
        if isinstance(node, dict) and "type" in node:
            _stretch(node, stretch)
        elif node:
            for child in node.values() if isinstance(node, dict) else node:
                visit(child)

    visit(cfg.get("param_scheduler"))
    visit([hook for hook in cfg.get("custom_hooks") or () if "step_size" in hook])


def _stretch(scheduler: dict[str, Any], stretch: Fraction) -> None:
    for key in scheduler.keys() & {"T_max", "step_size", "patience"}:
        scheduler[key] = max(1, round(scheduler[key] * stretch))
    for key in scheduler.keys() & {"milestones", "periods"}:
        scheduler[key] = [max(1, round(epoch * stretch)) for epoch in scheduler[key]]
    if "begin" in scheduler:
        scheduler["begin"] = math.floor(scheduler["begin"] * stretch)
    if "end" in scheduler:
        scheduler["end"] = math.ceil(scheduler["end"] * stretch)
