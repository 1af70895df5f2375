import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import Dense, EdgeConv, Level, SharpGentleAttention, embed_cloud, nearest
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding


@MODELS.register_module()
class GDANet(Backbone):
    """The geometry-disentangled attention network (Xu et al. 2021).

    Each of its three stages reads the cloud and the outputs of all earlier stages.

    Args:
        in_channels: The width of a point, xyz included.
        neighbors: The k of each stage's kNN graph.
        attended: The number of points in the sharp set, and in the gentle one.
        mean_pooling: Whether the pooled features hold the mean over the points after the max.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        neighbors: int = 30,
        attended: int = 256,
        mean_pooling: bool = True,
        init_cfg: InitConfig = None,
    ) -> None:
        fewest = max(neighbors, SharpGentleAttention.NEIGHBORS)
        pooled = 1024 if mean_pooling else 512
        super().__init__(in_channels, pooled, [256], fewest, init_cfg=init_cfg)
        self.local = nn.ModuleList(
            EdgeConv(in_channels + 64 * stage, (width, width), bias=True, of_neighbor=True)
            for stage, width in enumerate((64, 64, 128))
        )
        self.frequency = nn.ModuleList(
            [SharpGentleAttention(64, attended), SharpGentleAttention(64, attended), nn.Identity()]
        )
        self.mixing = nn.ModuleList(Dense(128, width, bias=True) for width in (64, 64, 128))
        self.embedding = Dense(256, 512, bias=True)
        self.neighbors, self.mean_pooling = neighbors, mean_pooling

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, outputs = cloud[..., :3], list[Tensor]()
        for local, frequency, mixing in zip(self.local, self.frequency, self.mixing, strict=True):
            seen = torch.cat([cloud, *outputs], -1)
            index = nearest(seen if outputs else xyz, self.neighbors)
            outputs.append(mixing(frequency(local(seen, index))))
        features = torch.cat(outputs, -1)
        return Encoding(
            embed_cloud(self.embedding, features, self.mean_pooling), [Level(xyz, features)]
        )

    def published_layouts(self) -> list[Layout]:
        trunk = rules.twice_named(4, "backbone.embedding")
        for stage in range(3):
            trunk += rules.twice_named(stage + 1, f"backbone.local.{stage}.layers.0")
            trunk += rules.twice_named(f"{stage + 1}1", f"backbone.local.{stage}.layers.1")
            trunk += rules.twice_named(f"{stage + 1}2", f"backbone.mixing.{stage}")
        for stage in range(2):
            trunk += sharp_gentle_rules(stage + 1, f"backbone.frequency.{stage}")
        return [
            Layout("GDANet", trunk + heads.DGCNN_HEAD),
            Layout("part segmentation", trunk + heads.context_head(5)),
        ]


def sharp_gentle_rules(number: int, target: str) -> list[Rule]:
    """GDANet's `SGCAM_{number}s` and `SGCAM_{number}g`, into a `SharpGentleAttention`."""
    found = []
    for letter, side in (("s", "sharp"), ("g", "gentle")):
        attention = [
            *rules.pair("W", f"{target}.{side}.output"),
            *rules.renamed({"theta": "query", "phi": "key", "g": "value"}, f"{target}.{side}"),
        ]
        found += rules.under(rf"SGCAM_{number}{letter}\.", attention)
    return found
