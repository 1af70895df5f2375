"""A config that remembers which of its settings the user chose."""

import copy
import re
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from ..errors import blaming
from .overrides import Overrides, rescale_schedules
from .settings import Flat, differing, flatten


class Origin(NamedTuple):
    """How a config came to be. With it, a default can be told from a choice."""

    name: str  # of the run, in results and folders
    is_named: bool  # whether it was given by name, and so is not a file of the user's
    defaults: Flat  # before any override
    loaded: Flat  # after them; whatever differs from this was changed in Python
    overrides: Overrides = Overrides()
    unscaled: Flat = {}  # what the number of epochs changed, as it was before
    chosen_before: tuple[str, ...] = ()  # keys chosen in the run that this one goes on with


class RunConfig(Config):
    """mmengine's `Config`, with its `Origin`."""

    origin: Origin

    @classmethod
    def of(cls, settings: Any, filename: str, name: str, is_named: bool) -> "RunConfig":
        """Wrap a dict of settings. `filename` is for messages, and need not exist."""
        # mmengine writes a config out four times in a run, and formatting it is slow.
        cfg = cls(settings, cfg_text=f"# {name}\n", filename=filename, format_python_code=False)
        flat = flatten(cfg)
        cfg.remember(Origin(name, is_named, flat, flat))
        return cfg

    def remember(self, origin: Origin) -> None:
        object.__setattr__(self, "origin", origin)  # Config would make a setting of it

    def overridden(self, overrides: Overrides) -> "RunConfig":
        """A copy with the overrides applied, and with a work folder."""
        cfg = copy.deepcopy(self)
        with blaming(cfg):
            overrides.apply(cfg)
            if not cfg.get("work_dir"):
                cfg.work_dir = default_work_dir(self.origin.name, seed_of(cfg))
            before = flatten(cfg)
            if overrides.epochs is not None:
                rescale_schedules(cfg, overrides.epochs)
        loaded = flatten(cfg)
        unscaled = {key: before[key] for key in differing(before, loaded)}
        cfg.remember(self.origin._replace(loaded=loaded, overrides=overrides, unscaled=unscaled))
        return cfg


def origin_of(cfg: Config) -> Origin:
    """A config that mmengine read counts as the user's file, with nothing overridden."""
    if isinstance(cfg, RunConfig) and "origin" in vars(cfg):
        return cfg.origin
    flat = flatten(cfg)
    return Origin(Path(cfg.filename or "unnamed").stem, False, flat, flat)


def seed_of(cfg: Config) -> int | None:
    return (cfg.get("randomness") or {}).get("seed")


def file_stem(name: str) -> str:
    """A run's name, which may come from a checkpoint, made fit to name one file or folder."""
    return re.sub(r"[^\w.+-]+", "_", name).strip("._") or "unnamed"


def default_work_dir(name: str, seed: int | None) -> str:
    """Each seed has a folder of its own."""
    return str(Path("work_dirs", file_stem(name) + (f"_seed{seed}" if seed else "")))
