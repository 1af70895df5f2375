import math

import torch
from mmcv.cnn.bricks import DropPath
from torch import Tensor, nn

from ... import ops
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    ContextDense,
    Dense,
    Level,
    Linear,
    as_edges,
    edge_differences,
    max_and_mean,
    nearest,
)
from ..published import Layout, Rule, rules
from .base import Backbone, Encoding


class PatchEmbedding(nn.Module):
    """A small PointNet: (B, M, k, C) patches to (B, M, width) tokens."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.points = nn.Sequential(Dense(in_channels, 128, bias=True), Linear(128, 256))
        self.in_context = ContextDense(256, 256, 512, bias=True)
        self.output = nn.Linear(512, width)

    def forward(self, patches: Tensor) -> Tensor:
        features = self.points(patches)
        hidden = self.in_context(features, features.max(2).values)
        maxima, _, _ = ops.edge_mlp_max(*as_edges(hidden), self.output.weight)
        return maxima + self.output.bias


class TransformerBlock(nn.Module):
    """Attention with `heads` heads and an MLP, on (B, M, width) tokens. Each is skipped for a
    share `drop_path` of the clouds in training.
    """

    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = Linear(width, 3 * width, bias=False), Linear(width, width)
        self.mlp = nn.Sequential(Linear(width, 4 * width), nn.GELU(), Linear(4 * width, width))
        self.drop_path, self.heads = DropPath(drop_path), heads

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(tokens)).unflatten(2, (3, self.heads, -1))
        attended = ops.attention(*qkv.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)
        tokens = tokens + self.drop_path(self.projection(attended))
        return tokens + self.drop_path(self.mlp(self.mlp_norm(tokens)))


@MODELS.register_module()
class PointMAE(Backbone):
    """Point-MAE's encoder (Pang et al. 2022): a transformer on patches of nearest points.

    Its one level is the patches' centers, with the outputs after each third of the blocks.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of a token.
        depth: The number of blocks.
        heads: The number of attention heads.
        patches: The number of patches, around farthest points.
        patch_points: The number of points in each.
        drop_path: The last block's rate of stochastic depth. It rises evenly from 0.
        init_cfg: As in `Backbone`.
    """

    patch_channels: int | None = None  # the width of a patch's embedding, if not a token's

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 384,
        depth: int = 12,
        heads: int = 6,
        patches: int = 128,
        patch_points: int = 32,
        drop_path: float = 0.1,
        init_cfg: InitConfig = None,
    ) -> None:
        self.taps = {math.ceil(depth * third / 3) for third in (1, 2, 3)}
        tapped = len(self.taps) * width
        super().__init__(in_channels, 2 * tapped, [tapped], patch_points, init_cfg=init_cfg)
        self.embedding = PatchEmbedding(in_channels, self.patch_channels or width)
        self.position = nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))
        rates = torch.linspace(0, drop_path, depth, device="cpu").tolist()
        self.blocks = nn.ModuleList(TransformerBlock(width, heads, rate) for rate in rates)
        self.norm = nn.LayerNorm(width)
        self.patches, self.patch_points = patches, patch_points

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        centers = ops.gather(xyz, ops.farthest_point_sample(xyz, self.patches))
        index = nearest(xyz, self.patch_points, centers)
        origins = nn.functional.pad(centers, (0, self.in_channels - 3))
        embedded = self.embedding(edge_differences(cloud, origins, index))
        features = self.transform(embedded, self.position(centers))
        return Encoding(max_and_mean(features), [Level(centers, features)])

    def transform(self, tokens: Tensor, position: Tensor) -> Tensor:
        """Run the blocks on (B, M, width) tokens and positions. The taps come side by side."""
        tapped = []
        for done, block in enumerate(self.blocks, 1):
            tokens = block(tokens + position)
            if done in self.taps:
                tapped.append(self.norm(tokens))
        return torch.cat(tapped, -1)

    def published_layouts(self) -> list[Layout]:
        head = [
            *rules.pair("label_conv", "head.category"),
            *rules.listed("propagation_0", 0, "head.propagation"),
            *rules.listed("propagation_0", 1, "head.upsampled.0"),
            *rules.dense("convs1", "bns1", "head.fusion"),
            *rules.dense("convs2", "bns2", "head.hidden.0"),
            Rule("convs3", "head.output"),
        ]
        pretrained = [
            *rules.under(r"MAE_encoder\.", transformer_rules()),
            Rule(r"(?:MAE_decoder|decoder_pos_embed|increase_dim)\..*|mask_token", None),
        ]
        return [
            Layout("part segmentation", transformer_rules() + head),
            Layout("pretrained encoder", pretrained, backbone_only=True),
        ]


def transformer_rules() -> list[Rule]:
    """For the patch embedding, the positions, the blocks and the last norm."""
    embedding = [
        *rules.pair("first_conv", "backbone.embedding.points.0"),
        Rule(r"first_conv\.3", "backbone.embedding.points.1"),
        *rules.pair("second_conv", "backbone.embedding.in_context", rules.first_columns_last()),
        Rule(r"second_conv\.3", "backbone.embedding.output"),
    ]
    block = {
        "norm1": "attention_norm",
        "attn.qkv": "qkv",
        "attn.proj": "projection",
        "norm2": "mlp_norm",
        "mlp.fc1": "mlp.0",
        "mlp.fc2": "mlp.2",
    }
    return [
        *rules.under(r"encoder\.", embedding),
        Rule(r"pos_embed\.(\d)", "backbone.position.{0}"),
        *rules.under(r"blocks\.blocks\.(\d+)\.", rules.renamed(block, "backbone.blocks.{0}")),
        Rule("norm", "backbone.norm"),
    ]
