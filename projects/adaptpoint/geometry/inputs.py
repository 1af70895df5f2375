"""What a network may be given besides positions: an object's size, and what the sensor measured.

Each input is one or three channels after xyz, always in the order of `WIDTHS`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import require
from ..ops import gather
from .scans import Sample, y_up

WIDTHS = {"size": 1, "intensity": 1, "color": 3, "normals": 3}
Inputs = str | Sequence[str] | None


def checked_inputs(inputs: Inputs) -> tuple[str, ...]:
    """The names in the order of their channels."""
    names = [inputs] if isinstance(inputs, str) else list(inputs or ())
    for name in names:
        require(name in WIDTHS, f"inputs may be {', '.join(WIDTHS)}, not {name!r}")
    return tuple(name for name in WIDTHS if name in names)


def measured(inputs: Sequence[str]) -> tuple[str, ...]:
    """Those inputs that a scan must hold for each point. Size follows from the positions."""
    return tuple(name for name in inputs if name != "size")


def width_of(inputs: Sequence[str]) -> int:
    """The width of a point that has these inputs, xyz included."""
    return 3 + sum(WIDTHS[name] for name in inputs)


def split_channels(points: Tensor, inputs: Sequence[str]) -> dict[str, Tensor]:
    """Each input's (..., 1 or 3) channels of (..., 3 + C) points."""
    ends = [width_of(inputs[:count]) for count in range(len(inputs) + 1)]
    return {name: points[..., ends[n] : ends[n + 1]] for n, name in enumerate(inputs)}


def directions_of(inputs: Sequence[str]) -> tuple[int, ...]:
    """What a batch with these inputs declares as its `directions`."""
    return (width_of(inputs[: inputs.index("normals")]),) if "normals" in inputs else ()


def with_inputs(sample: Sample, scans: Tensor, inputs: Sequence[str], up_axis: str) -> Tensor:
    """A sample's points, with a channel for the size and those that its scans have.

    Args:
        sample: Of the scans' positions.
        scans: (B, N, 3 + M): xyz, and then the channels of the `measured` inputs.
        inputs: As `checked_inputs` gives them.
        up_axis: That of the scans. Normals are turned as the positions were.

    Returns:
        (B, count, 3 + C) float32, still in the sensor's units: see `scaled`.
    """
    if not inputs:
        return sample.xyz
    channels = split_channels(gather(scans, sample.rows).float(), measured(inputs))
    channels["size"] = sample.size[:, None, None].expand_as(sample.xyz[..., :1])
    if "normals" in channels:
        channels["normals"] = y_up(channels["normals"], up_axis)
    return torch.cat([sample.xyz, *(channels[name] for name in inputs)], 2)


def fitted_scales(points: Tensor, inputs: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The centre and the spread of log size and of intensity, in (B, N, 3 + C) training clouds."""
    channels, scales = split_channels(points, inputs), {}
    if "size" in channels:
        logs = channels["size"][:, 0].double().log()
        # Where all objects are about one size, small differences must not become large ones.
        scales["size"] = logs.mean().item(), max(logs.std(correction=0).item(), 0.1)
    if "intensity" in channels:
        values = channels["intensity"].double()
        center = values.median()
        deviations = (values - center).abs()
        require(deviations.any(), "intensity is the same at every point of every training scan")
        scales["intensity"] = center.item(), deviations[deviations > 0].median().item()
    return scales


def scaled(points: Tensor, inputs: Sequence[str], scales: dict[str, tuple[float, float]]) -> Tensor:
    """(B, N, 3 + C) points whose inputs lie around zero, whatever their units.

    Args:
        points: As `with_inputs` gives them. Further channels may follow, and stay as they are.
        inputs: As `checked_inputs` gives them.
        scales: From `fitted_scales`.
    """
    channels = split_channels(points, inputs)
    if "size" in channels:
        size, (center, spread) = channels["size"], scales["size"]
        size = size.where(size > 0, size.amax(1, keepdim=True))  # an added point has zeros
        channels["size"] = (size.log() - center) / spread
    if "intensity" in channels:
        center, spread = scales["intensity"]
        standard = (channels["intensity"] - center) / spread
        # A reflector returns hundreds of times what anything else does.
        channels["intensity"] = standard.sign() * (standard.abs() + 1).log()
    if "color" in channels:
        channels["color"] = 2 * channels["color"] - 1
    return torch.cat([points[..., :3], *channels.values(), points[..., width_of(inputs) :]], 2)
