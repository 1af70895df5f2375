"""Defences whose network comes from a checkpoint."""

from typing import Any

from ..adversarial.campaign import digest_of
from ..adversarial.defenses import RESTORING_DEFENSES, RestoringDefense
from ..datasets.training_set import TrainingSet
from ..errors import InputError, require
from ..io.files import PathLike
from ..registry import TRANSFORMS
from .checkpoint_format import model_weights, read_checkpoint
from .model_loading import load_weights


@TRANSFORMS.register_module()
def trained_defense(name: str, weights: PathLike, **options: Any) -> RestoringDefense:
    """A defence around the network of a checkpoint, which gives its sizes and weights alone.

    Args:
        name: "dup-net", "sor-ae" or "if-defense".
        weights: The checkpoint, from `adaptpoint train` or `adaptpoint convert`.
        **options: Those of the defence, such as `count`.
    """
    require(name in RESTORING_DEFENSES, f"name must be one of {', '.join(RESTORING_DEFENSES)}")
    defense, checkpoint = RESTORING_DEFENSES[name], read_checkpoint(weights)
    meta, wanted = checkpoint["meta"], defense.network_type.__name__
    found = str(meta["model"].get("type")).rpartition(".")[2]
    require(found == wanted, f"{weights}: holds a {found}, but {name} needs a {wanted}")
    sizes = {key: size for key, size in meta["model"].items() if isinstance(size, int)}
    try:
        network = defense.network_type(**sizes)
    except TypeError as error:
        raise InputError(f"{weights}: its description of the model is damaged ({error})") from error
    load_weights(network, model_weights(checkpoint), weights)
    return defense(
        network.eval().requires_grad_(False),
        weights=f"{meta['config_name']} {digest_of(network)}",
        trained=TrainingSet(**meta["training_set"]),
        **options,
    )
