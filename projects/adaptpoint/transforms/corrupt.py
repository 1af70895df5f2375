import torch

from ..batch import Batch, with_new_points, xyz_of
from ..geometry.corruptions import check_corruption, corrupt
from ..geometry.draws import derived_seed
from ..registry import TRANSFORMS
from .base import CloudTransform
from .forms import is_scene


@TRANSFORMS.register_module()
class Corrupt(CloudTransform):
    """One of the benchmarks' seven corruptions, at severity 1 to 5.

    With a `seed`, calls draw from a sequence of their own. Set `unit_ball=False` for clouds that
    are not normalised: they keep their place and units. Added points have zero channels and no
    label. A model trained on this transform has no honest score on the benchmarks.
    """

    def __init__(
        self, name: str, severity: int, seed: int | None = None, unit_ball: bool = True
    ) -> None:
        check_corruption(name, severity)
        self.name, self.severity, self.seed, self.unit_ball = name, severity, seed, unit_ball
        self.calls = 0

    def apply(self, batch: Batch) -> Batch:
        xyz, generator = xyz_of(batch), None
        if self.seed is not None:
            worker = torch.utils.data.get_worker_info()
            stream = derived_seed(self.seed, self.calls, worker.id if worker else 0)
            generator = torch.Generator(xyz.device).manual_seed(stream)
            self.calls += 1
        corrupted = corrupt(
            xyz, self.name, self.severity, generator, self.unit_ball and not is_scene(batch)
        )
        return with_new_points(batch, *corrupted)
