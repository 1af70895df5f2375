from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    LEAKY,
    Dense,
    EdgeConv,
    Level,
    TNet,
    align_xyz,
    embed_cloud,
    nearest,
)
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding


@MODELS.register_module()
class DGCNN(Backbone):
    """DGCNN (Wang et al. 2019): edge convolutions, each on the kNN graph of its input.

    Args:
        in_channels: The width of a point, xyz included.
        stages: The layer widths of each edge convolution.
        neighbors: The k of the graphs.
        t_net: Whether xyz is first aligned by a predicted matrix, as in the segmenter.
        mean_pooling: Whether the pooled features hold the mean over the points after the max.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        stages: Sequence[Sequence[int]] = ((64,), (64,), (128,), (256,)),
        neighbors: int = 20,
        t_net: bool = False,
        mean_pooling: bool = True,
        init_cfg: InitConfig = None,
    ) -> None:
        require(neighbors > 0, f"neighbors must be positive, not {neighbors}")
        widths = [stage[-1] for stage in stages]
        pooled = 2048 if mean_pooling else 1024
        super().__init__(in_channels, pooled, [sum(widths)], neighbors, init_cfg=init_cfg)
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
        pooled = embed_cloud(self.embedding, features, self.mean_pooling)
        return Encoding(pooled, [Level(xyz, features)])

    def published_layouts(self) -> list[Layout]:
        return [
            Layout("DGCNN and ModelNet-C", _classifier_rules()),
            Layout("OpenPoints", _openpoints_rules()),
            Layout("part segmentation", _segmenter_rules()),
        ]


_STAGES = [f"backbone.stages.{stage}.layers.0" for stage in range(4)]


def _from_one(targets: list[str]) -> list[Rule]:
    return rules.joined(rules.twice_named(n, target) for n, target in enumerate(targets, 1))


def _classifier_rules() -> list[Rule]:
    network = _from_one([*_STAGES, "backbone.embedding"]) + heads.DGCNN_HEAD
    return rules.under(r"(?:model\.)?", network)


def _openpoints_rules() -> list[Rule]:
    names = ["head", *(rf"backbone\.{n}" for n in range(3))]
    stages = rules.joined(
        rules.pair(rf"encoder\.{name}\.gconv\.nn", stage, rules.first_columns_last())
        for name, stage in zip(names, _STAGES, strict=True)
    )
    embedding = rules.pair(r"encoder\.fusion_block", "backbone.embedding")
    return stages + embedding + heads.OPENPOINTS_HEAD


def _segmenter_rules() -> list[Rule]:
    t_net = [
        *_from_one(rules.each("backbone.alignment_edges.layers", 2)),
        *rules.pair("conv3", "backbone.alignment.points.0"),
        *rules.numbered("linear", rules.each("backbone.alignment.hidden", 2), first_norm=3),
        Rule("transform", "backbone.alignment.output"),
    ]
    edge_layers = [f"backbone.stages.{n // 2}.layers.{n % 2}" for n in range(5)]
    return [
        *rules.under(r"transform_net\.", t_net),
        *_from_one([*edge_layers, "backbone.embedding", "head.category"]),
        *rules.twice_named(8, "head.fusion", rules.first_columns_last(1024 + 64)),
        *rules.twice_named(9, heads.HIDDEN[0]),
        *rules.twice_named(10, heads.HIDDEN[1]),
        Rule("conv11", "head.output"),
    ]
