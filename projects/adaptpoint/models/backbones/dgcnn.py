from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..layers import (
    LEAKY,
    Dense,
    EdgeConv,
    Level,
    TNet,
    align_xyz,
    max_and_mean,
    nearest,
    pool_cloud,
)
from .base import Backbone, Encoding


@MODELS.register_module()
class DGCNN(Backbone):
    """DGCNN (Wang et al. 2019): edge convolutions, each on the kNN graph of its own input.

    `stages` has each one's layer widths. The segmenter has a `t_net` and no `mean_pooling`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        stages: Sequence[Sequence[int]] = ((64,), (64,), (128,), (256,)),
        neighbors: int = 20,
        t_net: bool = False,
        mean_pooling: bool = True,
    ) -> None:
        require(neighbors > 0, f"neighbors must be positive, not {neighbors}")
        widths = [stage[-1] for stage in stages]
        super().__init__(in_channels, 2048 if mean_pooling else 1024, [sum(widths)], neighbors)
        self.alignment_edges = EdgeConv(in_channels, (64, 128), LEAKY) if t_net else None
        self.alignment = TNet([128], 3, LEAKY, bias=False, residual=False) if t_net else None
        self.stages = nn.ModuleList(
            EdgeConv(width, stage, LEAKY)
            for width, stage in zip([in_channels, *widths], stages, strict=False)
        )
        self.embedding = Dense(sum(widths), 1024, LEAKY)
        self.neighbors, self.mean_pooling = neighbors, mean_pooling

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        if self.alignment_edges is not None and self.alignment is not None:
            edges = self.alignment_edges(cloud, nearest(xyz, self.neighbors))
            cloud = align_xyz(cloud, self.alignment(edges))
        outputs, features, space = [], cloud, cloud[..., :3]
        for stage in self.stages:
            features = space = stage(features, nearest(space, self.neighbors))
            outputs.append(features)
        features = torch.cat(outputs, -1)
        if self.mean_pooling:
            pooled = max_and_mean(self.embedding(features))
        else:
            pooled = pool_cloud([self.embedding], features)
        return Encoding(pooled, [Level(xyz, features)])
