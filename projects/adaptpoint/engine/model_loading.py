"""Loading a checkpoint's weights, and building their model from the checkpoint alone."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import InputError, require
from ..io.files import PathLike
from ..models import Restorer, TaskModel
from ..models.calibration import restore_calibration
from ..registry import MODELS
from .checkpoint_format import Checkpoint, model_weights, read_checkpoint, weights_under
from .trust import check_names

_TESTING_STEPS = ("type", "defenses", "test_transforms", "front_end")


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], origin: PathLike) -> None:
    """Load strictly, or say how the weights are those of another model."""
    state = model.state_dict()
    faults = [f"it lacks {key}" for key in state if key not in weights]
    faults += [f"it has an extra {key}" for key in weights if key not in state]
    faults += [
        f"its {key} has shape {tuple(weights[key].shape)}, not {tuple(values.shape)}"
        for key, values in state.items()
        if key in weights and weights[key].shape != values.shape
    ]
    if faults:
        more = f" (and {len(faults) - 1} more differences)" if len(faults) > 1 else ""
        raise InputError(f"{origin}: is a checkpoint for another model: {faults[0]}{more}")
    # Passing the model's own dict keeps the version marks that some torch modules look for.
    state.update(weights)
    model.load_state_dict(state)


def load_backbone(model: Any, checkpoint: Checkpoint, origin: PathLike) -> None:
    """Load the backbone alone, strictly."""
    require(
        hasattr(model, "backbone"),
        f"a {type(model).__name__} has no backbone to take from {origin}; to start from all of "
        "a checkpoint's weights, set load_from",
    )
    stored, built = checkpoint["meta"]["model"].get("backbone", {}), type(model.backbone).__name__
    kind = stored.get("type", built) if isinstance(stored, dict) else built
    require(
        kind.rpartition(".")[2] in [parent.__name__ for parent in type(model.backbone).__mro__],
        f"{origin}: holds a {kind}, not a {built}; train a config with the backbone of "
        f"{checkpoint['meta']['config_name']}",
    )
    weights = weights_under(checkpoint["state_dict"], "backbone.")
    load_weights(model.backbone, weights | _widened(model.backbone, weights, origin), origin)


def _widened(backbone: Any, weights: Mapping[str, Tensor], origin: PathLike) -> dict[str, Tensor]:
    """The layers that read xyz alone, with zeros for the backbone's further channels."""
    further = backbone.in_channels - 3
    widened = {
        key: F.pad(weights[key], (0, further))
        for key, values in backbone.state_dict().items()
        if further and key in weights and weights[key].shape[1:] == (3,)
        if values.shape[1:] == (backbone.in_channels,)
    }
    require(
        not (widened and backbone.is_frozen),
        f"{origin}: reads positions alone, so frozen it could not learn from further inputs",
    )
    return widened


def check_has_head(checkpoint: Checkpoint, origin: PathLike) -> None:
    require(
        not checkpoint["meta"].get("backbone_only"),
        f"{origin}: holds a pretrained backbone only; start training from it with --finetune",
    )


def check_is_no_restorer(model: nn.Module, origin: PathLike) -> None:
    if isinstance(model, Restorer):
        raise InputError(
            f"{origin}: holds a defence's network, which names no class; "
            f"give it as the defence {model.defense}={origin}"
        )


def load_model(path: PathLike) -> tuple[TaskModel, dict[str, Any]]:
    """A checkpoint's model with its test-time preprocessing, for inference, and its `meta`."""
    checkpoint = read_checkpoint(path)
    check_has_head(checkpoint, path)
    stored = checkpoint["meta"]["model"]
    require("type" in stored, f"{path}: its model was not built from a config; load its state_dict")
    try:
        steps = stored.get("data_preprocessor", {})
        config = stored | {"data_preprocessor": {k: steps[k] for k in _TESTING_STEPS if k in steps}}
        check_names(config, path)
        model = MODELS.build(config)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: its description of the model is damaged ({error!r})") from error
    require(isinstance(model, TaskModel), f"{path}: holds no task model")
    check_is_no_restorer(model, path)
    load_weights(model, model_weights(checkpoint), path)
    restore_calibration(model, checkpoint["meta"], path)
    return model.eval().requires_grad_(False), checkpoint["meta"]
