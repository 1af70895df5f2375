from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    Dense,
    EdgeConv,
    Level,
    Linear,
    Norm,
    dense_stack,
    embed_cloud,
    in_pieces,
    nearest,
)
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding

_MATRICES = 8


class AdaptiveConvolution(nn.Module):
    """Σⱼ Σₘ sᵢⱼₘ Wₘ [fⱼ − fᵢ, fⱼ], then a norm and ReLU. An MLP gives each edge's scores s.

    The sum over the neighbours j comes first, so each matrix meets one row a point, not an edge.

    Args:
        in_channels, out_channels: The widths of f and of the output.
        score_channels: The width of an edge's geometry, then those of the MLP's hidden layers.
        score_offset: Added to each score after the softmax over m.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        score_channels: Sequence[int],
        score_offset: float,
    ) -> None:
        super().__init__()
        matrices = torch.randn(out_channels, _MATRICES * 2 * in_channels)
        self.bank = nn.Parameter(matrices / (in_channels * out_channels) ** 0.5)
        self.score_hidden = dense_stack(score_channels)
        self.score_output = Linear(score_channels[-1], _MATRICES)
        self.output = Norm(out_channels)
        self.score_offset = score_offset

    def forward(self, features: Tensor, geometry: Tensor, index: Tensor) -> Tensor:
        """(B, N, C) features, (B, N, k, G) geometry and a (B, N, k) index, to (B, N, D)."""
        logits = self.score_output(self.score_hidden(geometry))
        size = max(index.shape[2], 2 * _MATRICES) * features.shape[2]
        mixed = in_pieces(self._mix, [features], [features, logits, index], [self.bank], size)
        return self.output(mixed)

    def _mix(
        self, features: Tensor, centers: Tensor, logits: Tensor, index: Tensor, bank: Tensor
    ) -> Tensor:
        # A softmax along so short a last axis would be slow.
        scores = logits.transpose(2, 3).softmax(2) + self.score_offset
        neighbors = scores @ ops.gather(features, index)
        offsets = neighbors - scores.sum(3, keepdim=True) * centers[:, :, None]
        return ops.linear(torch.cat([offsets, neighbors], -1).flatten(2), bank)


@MODELS.register_module()
class PAConv(Backbone):
    """Position-adaptive convolutions (Xu et al. 2021), all on one kNN graph of xyz.

    Its one level holds the outputs of all layers side by side.

    Args:
        in_channels: The width of a point, xyz included.
        widths: Those of the layers.
        neighbors: The k of the graph.
        edge_stem: Whether the first layer is an edge convolution instead, as in the segmenter.
        score_widths: Those of the hidden layers of each MLP that scores the edges.
        score_offset: Added to each score after the softmax.
        full_geometry: Whether those MLPs read [pᵢ, pⱼ, Δ, ‖Δ‖]. If not, they read [Δ, pⱼ].
        mean_pooling: Whether the pooled features hold the mean over the points after the max.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (64, 64, 128, 256),
        neighbors: int = 20,
        edge_stem: bool = False,
        score_widths: Sequence[int] = (16,),
        score_offset: float = 0.5,
        full_geometry: bool = False,
        mean_pooling: bool = True,
        init_cfg: InitConfig = None,
    ) -> None:
        require(neighbors > 0, f"neighbors must be positive, not {neighbors}")
        pooled = 2048 if mean_pooling else 1024
        super().__init__(in_channels, pooled, [sum(widths)], neighbors, init_cfg=init_cfg)
        self.stem = None
        if edge_stem:
            self.stem = EdgeConv(in_channels, widths[:1], bias=True, of_neighbor=True)
        score_channels = [10 if full_geometry else 6, *score_widths]
        self.layers = nn.ModuleList(
            AdaptiveConvolution(narrow, wide, score_channels, score_offset)
            for narrow, wide in pairwise(widths if edge_stem else [in_channels, *widths])
        )
        self.embedding = Dense(sum(widths), 1024)
        self.neighbors, self.full_geometry = neighbors, full_geometry
        self.mean_pooling, self.score_depth = mean_pooling, len(score_widths)

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        index = nearest(xyz, self.neighbors)
        geometry = self._geometry(xyz, index)
        outputs = [] if self.stem is None else [self.stem(cloud, index)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1] if outputs else cloud, geometry, index))
        features = torch.cat(outputs, -1)
        pooled = embed_cloud(self.embedding, features, self.mean_pooling)
        return Encoding(pooled, [Level(xyz, features)])

    def _geometry(self, xyz: Tensor, index: Tensor) -> Tensor:
        neighbors = ops.gather(xyz, index)
        centers = xyz[:, :, None].expand_as(neighbors)
        offsets = neighbors - centers
        if not self.full_geometry:
            return torch.cat([offsets, neighbors], -1)
        return torch.cat([centers, neighbors, offsets, offsets.norm(dim=-1, keepdim=True)], -1)

    def published_layouts(self) -> list[Layout]:
        classifier = [
            *self._layer_rules(first=1),
            *rules.twice_named(5, "backbone.embedding"),
            *rules.dense("linear1", "bn11", heads.HIDDEN[0]),
            *rules.dense("linear2", "bn22", heads.HIDDEN[1]),
            Rule("linear3", "head.output"),
        ]
        segmenter = [
            *rules.pair("conv1", "backbone.stem.layers.0"),
            *self._layer_rules(first=2),
            *rules.twice_named("t", "backbone.embedding"),
            *heads.context_head(6),
        ]
        return [Layout("PAConv", classifier), Layout("part segmentation", segmenter)]

    def _layer_rules(self, first: int) -> list[Rule]:
        found = []
        for number, layer in enumerate(rules.each("backbone.layers", len(self.layers)), first):
            linear, norm = r"mlp_convs_hidden\.", r"mlp_bns_hidden\."
            score_net = [
                Rule(f"{linear}{self.score_depth}", f"{layer}.score_output"),
                Rule(f"{norm}{self.score_depth}", None),
                *rules.dense(rf"{linear}(\d)", rf"{norm}(\d)", f"{layer}.score_hidden.{{0}}"),
            ]
            found += rules.under(rf"scorenet{number}\.", score_net)
            found.append(Rule(f"matrice{number}", f"{layer}.bank", _outputs_first))
            found.append(Rule(f"bn{number}", f"{layer}.output.norm"))
        return found


def _outputs_first(bank: Tensor) -> Tensor:
    """(inputs, matrices · outputs) to (outputs, matrices · inputs)."""
    return bank.unflatten(1, (_MATRICES, -1)).permute(2, 1, 0).flatten(1)
