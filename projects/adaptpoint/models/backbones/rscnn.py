import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    Dense,
    Level,
    Linear,
    Norm,
    Pyramid,
    as_edges,
    edge_differences,
    finish_maxima,
    in_pieces,
    normalize_ends,
    pool_cloud,
    scale_signs,
    two_layers,
)
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding


class RelationConvolution(nn.Module):
    """max over a ball of m(ρᵢⱼ) ⊙ [Δ, fⱼ], normalised, and then a `Dense` layer.

    The relation ρ is [‖Δ‖, Δ₁, Δ, Δ], where Δ₁ is the offset of the ball's first point. That is
    what the released code computes, and so what its weights expect; the paper's ρ holds xyz.

    Args:
        in_channels: The width of f, which may be 0.
        hidden_channels: That of the hidden layer of m.
        out_channels: That of the output.
        radius: The ball's.
        neighbors: The most points in a ball.
        raised_channels: If positive, a layer first takes [Δ, fⱼ] to this width.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        radius: float,
        neighbors: int,
        raised_channels: int = 0,
    ) -> None:
        super().__init__()
        width = raised_channels or 3 + in_channels
        self.raising = Dense(3 + in_channels, width, bias=True) if raised_channels else None
        self.relation = Dense(10, hidden_channels, bias=True)
        self.mapping = Linear(hidden_channels, width)
        self.product = Norm(width)
        self.output = Dense(width, out_channels, bias=True)
        self.radius, self.neighbors = radius, neighbors

    def forward(self, level: Level, centers: Tensor) -> Level:
        """The level at the (B, M, 3) centers."""
        index = ops.ball_query(level.xyz, centers, self.radius, self.neighbors)
        sources = torch.cat(level, -1)
        origins = F.pad(centers, (0, level.features.shape[2]))
        if self.raising is not None:
            with ops.without_autocast(centers):  # the offsets are differences of these
                ends = [F.linear(end, self.raising.linear.weight) for end in (sources, origins)]
            sources, origins = normalize_ends(self.raising, ends[0], ends[1], index)
        offsets = edge_differences(level.xyz, centers, index)
        first = offsets[:, :, :1].expand_as(offsets)
        relation = torch.cat([offsets.norm(dim=-1, keepdim=True), first, offsets, offsets], -1)

        rows, sign = index.numel(), scale_signs(self.product)
        training = self.product.uses_batch_statistics(rows)
        signed_mapping = self.mapping.weight * sign[:, None], self.mapping.bias * sign
        pooled = in_pieces(
            functools.partial(self._pool_products, moments=training),
            [sources],
            [origins, relation, index],
            [*self.relation.folded(relation), *signed_mapping],
            self.neighbors * max(self.mapping.weight.shape),
        )
        maxima, moments = pooled, None
        if training:
            maxima, means, mean_squares = pooled.chunk(3, -1)
            mean = means.mean((0, 1))
            moments = mean, (mean_squares.mean((0, 1)) - mean.square()).clamp_min(0)
        return Level(centers, self.output(finish_maxima(self.product, maxima, sign, moments, rows)))

    def _pool_products(
        self,
        sources: Tensor,
        origins: Tensor,
        relation: Tensor,
        index: Tensor,
        *weights: Tensor,
        moments: bool,
    ) -> Tensor:
        """Each ball's max; with `moments`, then also its mean and its mean square."""
        values = edge_differences(sources, origins, index)
        if self.raising is not None:
            values = values.relu_()
        products = two_layers(relation, *weights) * values
        rows, _, groups = as_edges(products)
        maxima = ops.neighbor_max(rows, groups)
        if not moments:
            return maxima
        sums = [products.sum(2), (products * products).sum(2)]
        return torch.cat([maxima, torch.cat(sums, -1) / self.neighbors], -1)


@MODELS.register_module()
class RSCNN(Backbone):
    """The single-scale relation-shape network (Liu et al. 2019), on 512 and then 128 centers.

    Args:
        in_channels: The width of a point, xyz included.
        init_cfg: As in `Backbone`.
    """

    def __init__(self, in_channels: int = 3, init_cfg: InitConfig = None) -> None:
        super().__init__(in_channels, 1024, [in_channels, 128, 512], init_cfg=init_cfg)
        self.first = RelationConvolution(in_channels - 3, 64, 128, 0.23, 48, raised_channels=16)
        self.second = RelationConvolution(128, 128, 512, 0.32, 64)
        self.summary = Dense(3 + 512, 1024, bias=True)

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, many, few = Pyramid(cloud[..., :3], (512, 128)).xyz
        middle = self.first(Level(xyz, cloud[..., 3:]), many)
        top = self.second(middle, few)
        pooled = pool_cloud([self.summary], torch.cat(top, -1))
        return Encoding(pooled, [Level(xyz, cloud), middle, top])

    def published_layouts(self) -> list[Layout]:
        stem = r"model\.SA_modules\.{}\.mlps\.0\."
        layer = stem + r"RSConvLayer0\.RS_Conv\."
        raising = rules.dense("xyz_raising", "bn_xyz_raising", "backbone.first.raising")
        unused = [Rule("bn_xyz_raising", None)]
        found = [
            *rules.under(layer.format(0), _relation_rules("backbone.first") + raising),
            *rules.under(layer.format(1), _relation_rules("backbone.second") + unused),
            *rules.under(stem.format(2), rules.dense("conv_avg", "bn_avg", "backbone.summary")),
            *heads.MODELNET_C_HEAD,
        ]
        return [Layout("ModelNet-C", found)]


def _relation_rules(target: str) -> list[Rule]:
    return [
        *rules.dense("mapping_func1", "bn_mapping", f"{target}.relation"),
        *rules.renamed({"mapping_func2": "mapping", "bn_rsconv": "product.norm"}, target),
        *rules.dense("cr_mapping", "bn_channel_raising", f"{target}.output"),
    ]
