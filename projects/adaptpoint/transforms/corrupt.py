import torch

from ..batch import Batch
from ..datasets.corrupting import corrupt_batch, find_corruption
from ..geometry.corruptions import check_severity
from ..geometry.draws import derived_seed
from ..registry import TRANSFORMS
from .base import CloudTransform
from .forms import is_scene


@TRANSFORMS.register_module()
class Corrupt(CloudTransform):
    """A registered corruption, such as one of the benchmarks' seven; see `corrupt_batch`.

    A model trained on a benchmark's corruptions has no honest score on that benchmark.

    Args:
        name: its name in `registry.CORRUPTIONS`.
        severity: 1 to 5.
        seed: gives the calls a random sequence of their own. None takes torch's global one.
        unit_ball: whether the clouds are normalised. Others keep their place and units.
    """

    def __init__(
        self, name: str, severity: int, seed: int | None = None, unit_ball: bool = True
    ) -> None:
        find_corruption(name)
        check_severity(severity)
        self.name, self.severity, self.seed, self.unit_ball = name, severity, seed, unit_ball
        self.calls = 0

    def apply(self, batch: Batch) -> Batch:
        generator = None
        if self.seed is not None:
            worker = torch.utils.data.get_worker_info()
            stream = derived_seed(self.seed, self.calls, worker.id if worker else 0)
            generator = torch.Generator(batch["points"].device).manual_seed(stream)
            self.calls += 1
        unit_ball = self.unit_ball and not is_scene(batch)
        return corrupt_batch(batch, self.name, self.severity, generator, unit_ball)
