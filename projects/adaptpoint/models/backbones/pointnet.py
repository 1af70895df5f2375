from collections.abc import Sequence

import torch
from torch import Tensor

from ...registry import MODELS
from ..layers import NO_ACTIVATION, Level, TNet, align_xyz, dense_stack, pool_cloud, unstack
from .base import Backbone, Encoding


@MODELS.register_module()
class PointNet(Backbone):
    """PointNet (Qi et al. 2017): per-point layers of `early` and then `late` widths, and a max.

    With `t_nets` the input and the early features are each aligned by a predicted matrix, and the
    second matrix's distance from an orthogonal one, times `orthogonality`, joins the loss.
    """

    def __init__(
        self,
        in_channels: int = 3,
        early: Sequence[int] = (64,),
        late: Sequence[int] = (128, 1024),
        t_nets: bool = True,
        orthogonality: float = 1e-3,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, late[-1], [early[-1]])
        self.input_alignment = TNet([in_channels, 64, 128], 3) if t_nets else None
        self.early = dense_stack([in_channels, *early], bias=bias)
        self.feature_alignment = TNet([early[-1], 64, 128], early[-1]) if t_nets else None
        self.late = dense_stack(
            [early[-1], *late], bias=bias, last_slope=NO_ACTIVATION if t_nets else None
        )
        self.orthogonality = orthogonality

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, penalty = cloud[..., :3], cloud.new_zeros(())
        if self.input_alignment is not None:
            cloud = align_xyz(cloud, self.input_alignment(cloud))
        features = self.early(cloud)
        if self.feature_alignment is not None:
            matrix = self.feature_alignment(features)
            features = features @ matrix
            skew = matrix @ matrix.mT - torch.eye(matrix.shape[1], device=matrix.device)
            penalty = self.orthogonality * skew.square().sum((1, 2)).clamp_min(1e-20).sqrt()
        return Encoding(pool_cloud(unstack(self.late), features), [Level(xyz, features)], penalty)
