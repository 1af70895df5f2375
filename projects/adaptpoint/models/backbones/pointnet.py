from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import NO_ACTIVATION, Level, TNet, align_xyz, dense_stack, pool_cloud, unstack
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding


@MODELS.register_module()
class PointNet(Backbone):
    """PointNet (Qi et al. 2017): layers on each point by itself, and a max.

    Args:
        in_channels: The width of a point, xyz included.
        early, late: The widths of the layers before and after the features are aligned.
        t_nets: Whether the input and the early features are each aligned by a predicted matrix.
        orthogonality: The loss weight of the second matrix's distance from an orthogonal one.
        bias: Whether the layers have biases.
        every_layer: Whether its level holds the outputs of all layers side by side, as in the
            segmenter. If not, it holds the aligned early features.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        early: Sequence[int] = (64,),
        late: Sequence[int] = (128, 1024),
        t_nets: bool = True,
        orthogonality: float = 1e-3,
        bias: bool = True,
        every_layer: bool = False,
        init_cfg: InitConfig = None,
    ) -> None:
        level_width = sum(early) + sum(late) if every_layer else early[-1]
        super().__init__(in_channels, late[-1], [level_width], init_cfg=init_cfg)
        self.input_alignment = TNet([in_channels, 64, 128], 3) if t_nets else None
        self.early = dense_stack([in_channels, *early], bias=bias)
        self.feature_alignment = TNet([early[-1], 64, 128], early[-1]) if t_nets else None
        self.late = dense_stack(
            [early[-1], *late], bias=bias, last_slope=NO_ACTIVATION if t_nets else None
        )
        self.orthogonality, self.every_layer = orthogonality, every_layer

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, penalty = cloud[..., :3], cloud.new_zeros(())
        if self.input_alignment is not None:
            cloud = align_xyz(cloud, self.input_alignment(cloud))
        early = _outputs(self.early, cloud)
        features = early[-1]
        if self.feature_alignment is not None:
            matrix = self.feature_alignment(features)
            features = features @ matrix
            skew = matrix @ matrix.mT - torch.eye(matrix.shape[1], device=matrix.device)
            penalty = self.orthogonality * skew.square().sum((1, 2)).clamp_min(1e-20).sqrt()
        if self.every_layer:
            late = _outputs(self.late, features)
            level = Level(xyz, torch.cat(early + late, -1))
            return Encoding(late[-1].max(1).values, [level], penalty)
        return Encoding(pool_cloud(unstack(self.late), features), [Level(xyz, features)], penalty)

    def published_layouts(self) -> list[Layout]:
        return [
            Layout("ModelNet-C", _modelnet_c_rules()),
            Layout("OpenPoints", _openpoints_rules()),
            Layout("part segmentation", _segmenter_rules()),
        ]


def _outputs(layers: nn.Sequential, features: Tensor) -> list[Tensor]:
    outputs = []
    for layer in layers:
        features = layer(features)
        outputs.append(features)
    return outputs


def _t_net_rules() -> list[Rule]:
    found = []
    for theirs, ours in (("stn", "input_alignment"), ("fstn", "feature_alignment")):
        t_net = [
            *rules.numbered("conv", rules.each(f"backbone.{ours}.points", 3)),
            *rules.numbered("fc", rules.each(f"backbone.{ours}.hidden", 2), first_norm=4),
            Rule("fc3", f"backbone.{ours}.output"),
        ]
        found += rules.under(rf"{theirs}\.", t_net)
    return found


def _modelnet_c_rules() -> list[Rule]:
    layers = rules.numbered("conv", ["backbone.early.0", *rules.each("backbone.late", 2)])
    head = [*rules.numbered("fc", heads.HIDDEN), Rule("fc3", "head.output")]
    return rules.under(r"model\.feat\.", _t_net_rules() + layers) + rules.under(r"model\.", head)


def _openpoints_rules() -> list[Rule]:
    encoder = [
        *_t_net_rules(),
        *rules.dense("conv0_1", "bn0_1", "backbone.early.0"),
        *rules.dense("conv0_2", "bn0_2", "backbone.early.1"),
        *rules.numbered("conv", rules.each("backbone.late", 3)),
    ]
    return rules.under(r"encoder\.", encoder) + heads.OPENPOINTS_HEAD


def _segmenter_rules() -> list[Rule]:
    layers = [*rules.each("backbone.early", 3), *rules.each("backbone.late", 2)]
    return [
        *_t_net_rules(),
        *rules.numbered("conv", layers),
        *rules.dense("convs1", "bns1", "head.fusion", rules.first_columns_last(2048 + 16)),
        *rules.dense("convs2", "bns2", heads.HIDDEN[0]),
        *rules.dense("convs3", "bns3", heads.HIDDEN[1]),
        Rule("convs4", "head.output"),
    ]
