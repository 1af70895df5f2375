"""The runner, and its optimiser wrappers, hooks, loops and checkpoints."""

from . import hooks, schedules
from .muon import MuonAdamW
from .optim import FusedOptimWrapperConstructor, NetworkOptimWrapper
from .restoration_loop import RestorationLoop
from .runner import AdaptPointRunner
from .scoring_loop import RobustnessLoop
from .training_loop import SeededTrainLoop
