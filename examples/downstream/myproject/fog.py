from torch import Tensor

from adaptpoint.datasets import SuiteKind
from adaptpoint.geometry.corruptions import Corrupted
from adaptpoint.geometry.draws import Draws
from adaptpoint.registry import CORRUPTIONS, SUITES


@CORRUPTIONS.register_module()
def fog(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """A twentieth of the points for each severity return early to a sensor at +z."""
    is_early = draws.uniform(*xyz.shape[:2], 1) < severity / 20
    early = xyz.lerp(xyz.new_tensor([0, 0, 2]), draws.uniform(*xyz.shape[:2], 1, high=0.5))
    return Corrupted(early.where(is_early, xyz))


@SUITES.register_module("weather")
class Weather(SuiteKind):
    corruptions = ("fog", "jitter")
