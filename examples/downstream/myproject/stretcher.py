from typing import Any

from torch import Tensor, nn

from adaptpoint.batch import Batch, stretch_clouds, xyz_of
from adaptpoint.models import Method, TaskModel, frozen
from adaptpoint.registry import MODELS


@MODELS.register_module()
class LearnedStretch(Method):
    """Learns to stretch each cloud along the axes that the model finds hardest."""

    def __init__(self, model: TaskModel, limit: float = 0.4, **options: Any) -> None:
        super().__init__(model, **options)
        self.stretcher = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 3), nn.Tanh())
        self.limit = limit

    def set_progress(self, progress: float) -> None:
        self.strength = self.limit * (0.5 + progress / 2)  # a gentle start

    def train_step(self, data: Batch, optim_wrapper: Any) -> dict[str, Tensor]:
        steps = self.model.data_preprocessor
        clean = steps.prepare(data)
        with optim_wrapper["stretcher"].optim_context(self.stretcher):
            factors = 1 + self.strength * self.stretcher(xyz_of(clean).std(1, keepdim=True)).float()
            stretched = steps.augment(stretch_clouds(clean, factors))
            with frozen(self.model, evaluating=True):
                difficulty = self.model.loss(stretched)
        optim_wrapper["stretcher"].update_params(-difficulty)
        stretched["points"] = stretched["points"].detach()
        return self.update_model(stretched, optim_wrapper) | {"difficulty": difficulty.detach()}
