"""What settings from a checkpoint may name.

mmengine imports and calls any dotted name in a config, and some of its classes unpickle the files
that they are given. So stored settings may name only classes that are registered already.
"""

from collections.abc import Iterator
from typing import Any

from mmengine import registry as root
from mmengine.config import Config
from mmengine.registry import Registry

from .. import catalog, registry
from ..configuration.overrides import LOADERS, dataset_settings
from ..configuration.settings import Flat, is_under, nested_dicts, placeholders
from ..datasets import CloudDataset
from ..errors import InputError, require
from ..io.files import PathLike

_NAMING_KEYS = ("type", "_scope_", "constructor", "ema_type")
# All of mmengine's own in these only compute.
_OPEN = (
    *(root.MODELS, root.OPTIMIZERS, root.OPTIM_WRAPPERS, root.OPTIM_WRAPPER_CONSTRUCTORS),
    *(
        root.PARAM_SCHEDULERS,
        root.DATA_SAMPLERS,
        root.FUNCTIONS,
        root.LOOPS,
        root.WEIGHT_INITIALIZERS,
    ),
)
# Of these, what projects have added, and a few of mmengine's and mmcv's own.
_GUARDED = (root.TRANSFORMS, root.DATASETS, root.METRICS, root.HOOKS)
_HARMLESS = (
    *("RandomApply", "RandomChoice", "Compose"),
    *("RepeatDataset", "ConcatDataset", "ClassBalancedDataset"),
    *("EMAHook", "LoggerHook", "CheckpointHook", "EarlyStoppingHook", "EmptyCacheHook"),
    *(
        "RuntimeInfoHook",
        "IterTimerHook",
        "ParamSchedulerHook",
        "DistSamplerSeedHook",
        "SyncBuffersHook",
    ),
)


def check_names(settings: Any, checkpoint: PathLike, users: Any = None) -> None:
    """Refuse stored settings that name anything unregistered, unless the user's config does too."""
    for placeholder in placeholders(settings):
        raise InputError(
            f"{checkpoint}: was trained with the Python object {placeholder} in its config, which "
            "a checkpoint cannot hold; register its class, or pass that config from Python"
        )
    named = [name for name in _names(settings) if name not in list(_names(users))]
    known = _registered_names() if named else set()
    for name in named:
        require(
            isinstance(name, str) and name in known,
            f"{checkpoint}: uses {name!r}, which is not registered; "
            "import the project that has it first (--import MODULE)",
        )


def check_stored(taken: Flat, joined: Config, users: Config, checkpoint: PathLike) -> None:
    """Check the settings `taken` from a checkpoint into the config `joined`."""
    check_names(
        [{key.rpartition(".")[2]: value} for key, value in taken.items()], checkpoint, users
    )
    for loader in LOADERS:
        if not any(is_under(key, f"{loader}.dataset") for key in taken):
            continue
        users_own = list(dataset_settings(users, [loader]))
        for dataset in dataset_settings(joined, [loader]):
            kind = dataset.get("type")
            kind = registry.DATASETS.get(kind) if isinstance(kind, str) else kind
            require(
                dataset in users_own or (isinstance(kind, type) and issubclass(kind, CloudDataset)),
                f"{checkpoint}: its dataset {dataset.get('type')} is no CloudDataset, so its "
                "settings are not taken from a checkpoint; give the run's config and options",
            )


def _names(settings: Any) -> Iterator[Any]:
    for node in nested_dicts(settings):
        yield from (node[key] for key in _NAMING_KEYS if key in node)


def _registered_names() -> set[str]:
    """Ours, and those of projects that the user has installed or imported."""
    catalog.load_plugins()
    for ours in vars(registry).values():
        if isinstance(ours, Registry):
            ours.import_from_location()
    names = {*_HARMLESS, *(name for parent in _OPEN for name in parent.module_dict)}
    names |= registry.ADAPTATIONS.module_dict.keys()
    pending = [child for parent in (*_OPEN, *_GUARDED) for child in parent.children.values()]
    for child in pending:
        pending += child.children.values()
        names |= {*child.module_dict, *(f"{child.scope}.{name}" for name in child.module_dict)}
    return names
