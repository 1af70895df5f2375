"""Corruptions by name, for whole batches.

A corruption is a function `(xyz, severity, draws) -> Corrupted` in `registry.CORRUPTIONS`; see
`geometry.corruptions`. Add one with `@CORRUPTIONS.register_module()`.
"""

import torch

from ..batch import Batch, declared, turn_directions, with_new_points, xyz_of
from ..errors import InputError
from ..geometry import corruptions
from ..registry import CORRUPTIONS

for _name, _function in corruptions.CORRUPTIONS.items():
    CORRUPTIONS.register_module(_name, module=_function)


def find_corruption(name: str) -> corruptions.Corruption:
    """The function registered as `name`."""
    function = CORRUPTIONS.module_dict.get(name)
    if function is None:
        known = ", ".join(CORRUPTIONS.module_dict)
        raise InputError(f"unknown corruption {name!r}; choose from {known}")
    return function


def corrupt_batch(
    batch: Batch,
    name: str,
    severity: int,
    generator: torch.Generator | None = None,
    unit_ball: bool = True,
) -> Batch:
    """Corrupt each cloud of a batch by its own draws.

    Args:
        batch: B clouds. Channels, labels and declared keys follow their points, and declared
            directions turn. An added point has no label, and zeros elsewhere.
        name: a registered corruption.
        severity: 1 to 5.
        generator: the source of the draws, on the batch's device. None takes torch's global one.
        unit_ball: whether the clouds are normalised. Others are corrupted in proportion to their
            size, and keep their place and units.

    Returns:
        B clouds, which may have another number of points.
    """
    function = find_corruption(name)
    corrupted = corruptions.run_corruption(function, xyz_of(batch), severity, generator, unit_ball)
    result = with_new_points(batch, corrupted.xyz, corrupted.source)
    if isinstance(corrupted, corruptions.Warped) and declared(batch, "directions"):
        return turn_directions(result, corrupted.jacobian())
    return result
