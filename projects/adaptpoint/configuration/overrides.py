"""What the commands' flags do to a config."""

import copy
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from mmengine.config import Config

from ..errors import require
from .choices import defense_steps
from .inputs import fit_to_inputs
from .settings import nested_dicts

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
# These describe or divide one folder, so they have one value for all loaders that read it.
_FOLDER_SETTINGS = (
    "test_share",
    "val_share",
    "fold",
    "split_seed",
    "split_file",
    "up_axis",
    "columns",
    "inputs",
    "label_field",
    "parts",
    "ignore_labels",
)
FOLDER_TYPES = ("ScanFolder", "PartFolder")
# The flags that stand for the datasets' option of the same name.
DATASET_FLAGS = ("data_root", "up_axis", "columns", "label_field", "parts", "ignore_labels")

# What a runner reads from a config, beyond the keys that every shipped config has.
_OPTIONAL_KEYS = (
    *("method", "data_preprocessor", "param_scheduler", "auto_scale_lr", "custom_hooks"),
    *("val_dataloader", "val_cfg", "val_evaluator"),
    *("work_dir", "load_from", "resume", "finetune_from", "freeze_backbone", "custom_imports"),
    *("launcher", "env_cfg", "sync_bn", "find_unused_parameters", "compile"),
    *("visualizer", "log_level", "experiment_name"),
)


@dataclass(frozen=True)
class Overrides:
    """What a user asks for on top of a config. `load_config` describes the fields."""

    data_root: str | None = None
    corrupted_root: str | None = None
    up_axis: str | None = None
    columns: str | None = None
    inputs: Sequence[str] = ()
    label_field: str | None = None
    parts: Any = None
    ignore_labels: Any = None
    work_dir: str | None = None
    epochs: int | None = None
    seed: int | None = None
    amp: bool = False
    tta: bool = False
    defenses: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def apply(self, cfg: Config) -> None:
        """Change `cfg` in place, in everything but its number of epochs."""
        for key in self.options:
            _check_option(cfg, key)
        cfg.merge_from_dict(copy.deepcopy(dict(self.options)) | self._flags_as_options())
        for key in DATASET_FLAGS:
            if (value := getattr(self, key)) is not None:
                _set_on_datasets(cfg, key, value)
        for dataset in dataset_settings(cfg) if self.inputs else ():
            dataset["inputs"] = list(self.inputs)
        _align(cfg, asked=self.options)
        if self.defenses:
            present = list(cfg.get("data_preprocessor", {}).get("defenses", ()))
            asked = (step for text in self.defenses for step in defense_steps(text))
            steps = present + [step for step in asked if step not in present]
            cfg.merge_from_dict({"data_preprocessor.defenses": steps})

    def _flags_as_options(self) -> dict[str, Any]:
        require(
            self.seed is None or 0 <= self.seed < 2**32,
            f"the seed must lie between 0 and 2^32 - 1, not {self.seed}",
        )
        flags = {
            "work_dir": self.work_dir,
            "randomness.seed": self.seed,
            "optim_wrapper.amp": self.amp or None,
            "test_cfg.corrupted_root": self.corrupted_root,
            "test_cfg.tta": self.tta or None,
        }
        return {key: value for key, value in flags.items() if value is not None}


def _check_option(cfg: Config, key: str) -> None:
    top, *inner = key.split(".")
    require(
        top in cfg or top in _OPTIONAL_KEYS, f"{cfg.filename}: has no setting {top!r} to override"
    )
    require(
        not (top == "method" and inner and cfg.get(top) is None),
        f"{cfg.filename}: has no `method`, so {key} cannot be set",
    )


def dataset_settings(cfg: Config, loaders: Sequence[str] = LOADERS) -> Iterator[Any]:
    """The loaders' dataset configs, inside wrappers such as `RepeatDataset` too."""

    def innermost(dataset: Any) -> Iterator[Any]:
        if isinstance(dataset, dict) and ("dataset" in dataset or "datasets" in dataset):
            for inner in dataset.get("datasets") or [dataset["dataset"]]:
                yield from innermost(inner)
        elif isinstance(dataset, dict):
            yield dataset

    for loader in loaders:
        if isinstance(cfg.get(loader), dict):
            yield from innermost(cfg[loader].get("dataset"))


def _set_on_datasets(cfg: Config, key: str, value: Any) -> None:
    datasets = [dataset for dataset in dataset_settings(cfg) if key in dataset]
    require(datasets, f"{cfg.filename}: its dataset takes no {key.replace('_', ' ')}")
    for dataset in datasets:
        dataset[key] = value


def settle(cfg: Config) -> None:
    """Bring a config, in place, into the one shape that runs have, and fit it to its `inputs`."""
    _align(cfg)
    training, others = (list(dataset_settings(cfg, some)) for some in (LOADERS[:1], LOADERS[1:]))
    fit_to_inputs(cfg, training, others)


def _align(cfg: Config, asked: Iterable[str] = ()) -> None:
    """Put preprocessing beside the model, and have loaders of one folder divide it in one way.

    Args:
        cfg: Changed in place.
        asked: The keys just overridden. A value that they set wins over the other loaders'.
    """
    if isinstance(cfg.get("model"), dict) and "data_preprocessor" in cfg.model:
        cfg.merge_from_dict({"data_preprocessor": cfg.model.pop("data_preprocessor")})
    by_folder: dict[tuple[str, str], list[tuple[str, Any]]] = {}
    for loader in LOADERS:
        for dataset in dataset_settings(cfg, [loader]):
            if "data_root" in dataset:
                folder = str(dataset.get("type")), os.path.normpath(dataset["data_root"])
                by_folder.setdefault(folder, []).append((loader, dataset))
    for readers in by_folder.values():
        for key in _FOLDER_SETTINGS:
            _share(cfg, readers, key, asked)


def _share(cfg: Config, readers: list[tuple[str, Any]], key: str, asked: Iterable[str]) -> None:
    told = {name.partition(".")[0] for name in asked if name.endswith(f".{key}")}
    stated = [(loader, dataset[key]) for loader, dataset in readers if key in dataset]
    values = [value for loader, value in stated if loader in told] or [v for _, v in stated]
    require(
        all(value == values[0] for value in values),
        f"{cfg.filename}: the loaders disagree on {key} "
        f"({' and '.join(map(str, values))}); set it once",
    )
    for _, dataset in readers if values else ():
        dataset[key] = values[0]


def rescale_schedules(cfg: Config, epochs: int) -> None:
    """Set the number of epochs, and stretch the model's and the method's schedules to match."""
    require(epochs > 0, f"the number of epochs must be positive, not {epochs}")
    stretch = Fraction(epochs, cfg.train_cfg.max_epochs)
    if stretch == 1:
        return
    cfg.train_cfg.max_epochs = epochs
    schedules = [cfg.get("param_scheduler"), (cfg.get("method") or {}).get("param_scheduler")]
    hooks = [hook for hook in nested_dicts(cfg.get("custom_hooks")) if "step_size" in hook]
    for schedule in [*nested_dicts(schedules), *hooks]:
        _stretch(schedule, stretch)


def _stretch(scheduler: dict[str, Any], stretch: Fraction) -> None:
    for key in scheduler.keys() & {"T_max", "step_size", "patience"}:
        scheduler[key] = max(1, round(scheduler[key] * stretch))
    for key in scheduler.keys() & {"milestones", "periods"}:
        scheduler[key] = [max(1, round(epoch * stretch)) for epoch in scheduler[key]]
    if "begin" in scheduler:
        scheduler["begin"] = math.floor(scheduler["begin"] * stretch)
    if "end" in scheduler:
        scheduler["end"] = math.ceil(scheduler["end"] * stretch)
