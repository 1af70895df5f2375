"""The step that brings size, intensity and colour from a sensor's units to a network's."""

from collections.abc import Mapping, Sequence

from ..batch import Batch
from ..errors import require
from ..geometry.inputs import Inputs, checked_inputs, scaled, width_of
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class ScaleInputs(CloudTransform):
    """Standardises the channels of a dataset's `inputs`. A run puts it first in its front end.

    Args:
        inputs: Any of "size", "intensity", "color" and "normals".
        scales: The training set's centre and spread, of log size and of intensity.
    """

    def __init__(self, inputs: Inputs, scales: Mapping[str, Sequence[float]]) -> None:
        self.inputs = checked_inputs(inputs)
        self.scales = {name: (center, spread) for name, (center, spread) in scales.items()}

    def apply(self, batch: Batch) -> Batch:
        points = batch["points"]
        require(
            points.shape[2] >= width_of(self.inputs),
            f"the model also takes {', '.join(self.inputs)}, which these clouds lack",
        )
        return {**batch, "points": scaled(points, self.inputs, self.scales)}
