from typing import Any

from torch import Tensor, nn

from ..batch import Batch
from ..errors import require
from ..registry import MODELS
from .layers import Dense, initialize
from .task import ModelConfig, TaskModel

_INITS: dict[str, Any] = {
    "kaiming_backbone": nn.init.kaiming_normal_,
    "xavier_normal": nn.init.xavier_normal_,
    "xavier_uniform": nn.init.xavier_uniform_,
}


@MODELS.register_module()
class Classifier(TaskModel):
    """A head on any backbone's pooled features. Calling it maps (B, N, C) clouds to logits.

    `init` and `norm_eps` are for published recipes that depart from torch's defaults.
    """

    def __init__(
        self,
        backbone: ModelConfig,
        head: ModelConfig,
        init: str | None = None,
        norm_eps: float = 1e-5,
        data_preprocessor: ModelConfig | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.backbone = MODELS.build(backbone)
        defaults = {"type": "ClassificationHead", "in_channels": self.backbone.out_channels}
        self.head = MODELS.build({**defaults, **head})
        require(
            init is None or init in _INITS, f"init must be one of {', '.join(_INITS)}, not {init!r}"
        )
        if init is not None:
            initialize(self.backbone if init == "kaiming_backbone" else self, _INITS[init])
        for module in self.modules():
            if isinstance(module, Dense):
                module.norm.eps = norm_eps

    def logits(self, batch: Batch) -> Tensor:
        return self.head(self.backbone(batch["points"]).pooled)

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self.backbone(batch["points"])
        return self.head.losses(self.head(encoding.pooled), batch, smoothed) + encoding.penalty

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        found, wanted = self.head.num_classes, len(metainfo["classes"])
        require(
            found == wanted,
            f"the config's head has num_classes={found}, but the dataset has {wanted} classes",
        )
