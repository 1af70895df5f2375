"""Building a model from a checkpoint alone."""

from collections.abc import Iterator
from typing import Any

from mmengine import registry as root

from .. import registry
from ..errors import InputError, require
from ..io.files import PathLike
from ..models import TaskModel
from .checkpoints import load_weights, read_checkpoint, task_weights


def _registered_names() -> set[str]:
    """Ours, and those of projects that the user has imported."""
    registry.MODELS.import_from_location()
    registry.TRANSFORMS.import_from_location()
    names = set(root.MODELS.module_dict)  # mmcv's layers
    pending = [*root.MODELS.children.values(), *root.TRANSFORMS.children.values()]
    for child in pending:
        pending += child.children.values()
        names |= {*child.module_dict, *(f"{child.scope}.{name}" for name in child.module_dict)}
    return names


def _types(config: Any) -> Iterator[Any]:
    if isinstance(config, dict):
        yield from (config[key] for key in ("type", "_scope_") if key in config)
        config = list(config.values())
    for item in config if isinstance(config, list | tuple) else ():
        yield from _types(item)


def load_model(path: PathLike, whole: bool = False) -> tuple[Any, dict[str, Any]]:
    """A checkpoint's task model, in evaluation mode, and its `meta`.

    With `whole`, the method's other networks come too. mmengine would import and call any dotted
    name in a config, so a stored config may name only what is registered already.
    """
    checkpoint = read_checkpoint(path)
    meta = checkpoint["meta"]
    require(
        not meta.get("backbone_only"), f"{path}: holds a pretrained backbone only, with no head"
    )
    try:
        stored = dict(meta["model"])
        steps = {
            **stored.pop("data_preprocessor", {}),
            **stored.get("task", {}).get("data_preprocessor", {}),
        }
        preprocessor = {
            key: steps[key] for key in ("type", "defenses", "test_transforms") if key in steps
        }
        config = {
            **(stored if whole else stored.get("task", stored)),
            "data_preprocessor": preprocessor,
        }
        known = _registered_names()
        for name in _types(config):
            require(
                isinstance(name, str) and name in known,
                f"{path}: its model uses {name!r}, which is not registered; "
                "import the project that has it first (--import MODULE)",
            )
        model = registry.MODELS.build(config)
        require(
            isinstance(getattr(model, "task", model), TaskModel), f"{path}: holds no task model"
        )
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: its description of the model is damaged ({error!r})") from error
    load_weights(model, checkpoint["state_dict"] if whole else task_weights(checkpoint), path)
    return model.eval().requires_grad_(False), meta
