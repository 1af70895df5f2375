from torch import Tensor

from adaptpoint.models import Backbone, Encoding
from adaptpoint.models.layers import Level, dense_stack
from adaptpoint.registry import MODELS


@MODELS.register_module()
class DeepSets(Backbone):
    """Two layers on each point, and the max over the points."""

    def __init__(self, in_channels: int = 3, width: int = 256) -> None:
        super().__init__(in_channels, out_channels=width, level_channels=[width])
        self.layers = dense_stack([in_channels, 64, width])

    def encode(self, cloud: Tensor) -> Encoding:
        features = self.layers(cloud)
        return Encoding(pooled=features.amax(1), levels=[Level(cloud[..., :3], features)])
