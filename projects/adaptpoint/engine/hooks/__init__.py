from .checkpoint import SafeCheckpointHook
from .imitation import BetaRampHook, ImitationLogHook
from .losses import LossWatchHook
