from typing import Any

from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper
from torch import Tensor

from ..batch import Batch
from ..errors import InputError
from .initialization import InitConfig, Initializable
from .parts import Part, build_part
from .preprocessor import CloudPreprocessor

ModelConfig = dict[str, Any]


class TaskModel(Initializable, BaseModel):
    """What a method needs of the network that it trains: `logits` and `losses`.

    Args:
        data_preprocessor: A `CloudPreprocessor`, or its options.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
    """

    data_preprocessor: CloudPreprocessor
    segments = False  # whether `logits` has a row for each point, not for each cloud

    def __init__(self, data_preprocessor: Part | None = None, init_cfg: InitConfig = None) -> None:
        preprocessor = build_part(data_preprocessor or {}, type="CloudPreprocessor")
        BaseModel.__init__(self, preprocessor)
        self.init_cfg = init_cfg

    def logits(self, batch: Batch) -> Tensor:
        """(B, classes), or (B, N, parts) if the model `segments`."""
        raise NotImplementedError

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        """The (B,) training loss of each cloud, with or without its label smoothing."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        return self.losses(batch).mean()

    def predict(self, batch: Batch) -> list[dict[str, Tensor]]:
        """One dict for each cloud, for the metrics."""
        return [{"logits": row} for row in self.logits(batch)]

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        """Raise `InputError` unless the model's outputs fit the dataset's classes."""

    def forward(self, points: Tensor, mode: str = "tensor", **rest: Any) -> Any:  # type: ignore[override]
        batch = {"points": points, **rest}
        if mode == "tensor":
            return self.logits(batch)
        if mode == "loss":
            return {"loss": self.loss(batch)}
        if mode == "predict":
            return self.predict(batch)
        raise InputError(f"mode must be 'tensor', 'loss' or 'predict', not {mode!r}")

    def train_step(self, data: Any, optim_wrapper: OptimWrapper) -> dict[str, Tensor]:
        batch = self.data_preprocessor(data, True)  # outside autocast: geometry stays float32
        with optim_wrapper.optim_context(self):
            loss = self.loss(batch)
        optim_wrapper.update_params(loss)
        return {"loss": loss.detach()}

    def test_step(self, data: Any) -> list[dict[str, Tensor]]:
        return [
            prediction
            for batch in self.data_preprocessor.test_batches(data)
            for prediction in self.predict(batch)
        ]

    val_step = test_step
