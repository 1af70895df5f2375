"""The runner, and its optimiser wrappers, hooks, loops and checkpoints."""

from . import hooks, schedules
from .loops import RobustnessLoop, SeededTrainLoop
from .muon import MuonAdamW
from .optim import (
    FusedOptimWrapperConstructor,
    NetworkOptimWrapper,
    PerNetworkOptimWrapperConstructor,
)
from .runner import AdaptPointRunner
