import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..layers import Dense, EdgeConv, Level, SharpGentleAttention, max_and_mean, nearest
from .base import Backbone, Encoding


@MODELS.register_module()
class GDANet(Backbone):
    """The geometry-disentangled attention network (Xu et al. 2021).

    Each of its three stages reads the cloud and the outputs of all earlier stages.
    """

    def __init__(self, in_channels: int = 3, neighbors: int = 30) -> None:
        super().__init__(in_channels, 1024, [256], max(neighbors, SharpGentleAttention.NEIGHBORS))
        self.local = nn.ModuleList(
            EdgeConv(in_channels + 64 * stage, (width, width), bias=True, of_neighbor=True)
            for stage, width in enumerate((64, 64, 128))
        )
        self.frequency = nn.ModuleList(
            [SharpGentleAttention(64), SharpGentleAttention(64), nn.Identity()]
        )
        self.mixing = nn.ModuleList(Dense(128, width, bias=True) for width in (64, 64, 128))
        self.embedding = Dense(256, 512, bias=True)
        self.neighbors = neighbors

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, outputs = cloud[..., :3], list[Tensor]()
        for local, frequency, mixing in zip(self.local, self.frequency, self.mixing, strict=True):
            seen = torch.cat([cloud, *outputs], -1)
            index = nearest(seen if outputs else xyz, self.neighbors)
            outputs.append(mixing(frequency(local(seen, index))))
        features = torch.cat(outputs, -1)
        return Encoding(max_and_mean(self.embedding(features)), [Level(xyz, features)])
