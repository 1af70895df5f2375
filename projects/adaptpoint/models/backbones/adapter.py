from typing import Any

from mmengine.registry import DefaultScope
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...extras import import_extra
from ...registry import MODELS
from ..layers import Level
from .base import Backbone, Encoding


@MODELS.register_module()
class MMDet3DBackbone(Backbone):
    """Any of mmdet3d's point modules as a backbone: the max over its output points.

    `name` is a class in its registry or in `mmdet3d.models.layers`, built with `options`.
    Most take (B, N, C) clouds; set `channels_first` for those that take (B, C, N). Of a dict,
    `features_key` and `xyz_key` name the output, and of a list the last entry counts.
    """

    exportable = False

    def __init__(
        self,
        name: str,
        options: dict[str, Any],
        out_channels: int,
        in_channels: int = 3,
        channels_first: bool = False,
        output_channels_first: bool = True,
        features_key: str = "sa_features",
        xyz_key: str = "sa_xyz",
        min_points: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, [out_channels], min_points)
        layers = import_extra("mmdet3d.models.layers", "MMDet3DBackbone")
        registered = import_extra("mmdet3d.registry", "MMDet3DBackbone").MODELS.module_dict
        kind: Any = registered.get(name) or getattr(layers, name, None)
        require(
            isinstance(kind, type) and issubclass(kind, nn.Module),
            f"mmdet3d has no module {name!r}",
        )
        with DefaultScope.overwrite_default_scope("mmdet3d"):
            self.wrapped = kind(**options)
        self.channels_first, self.output_channels_first = channels_first, output_channels_first
        self.features_key, self.xyz_key = features_key, xyz_key

    def encode(self, cloud: Tensor) -> Encoding:
        with ops.without_autocast(cloud):  # mmcv's ops have no bfloat16
            output = self.wrapped((cloud.mT if self.channels_first else cloud).contiguous())
        features, xyz = output, cloud[..., :3]
        if isinstance(output, dict):
            require(self.features_key in output, f"features_key must be one of {list(output)}")
            features, xyz = _last(output[self.features_key]), _last(output.get(self.xyz_key, xyz))
        features = features.mT if self.output_channels_first else features
        require(
            features.shape[2] == self.out_channels,
            f"out_channels is {self.out_channels}, but the module gives {features.shape[2]}",
        )
        return Encoding(features.amax(1), [Level(xyz, features)])


def _last(output: Any) -> Tensor:
    return output[-1] if isinstance(output, list | tuple) else output
