from .checkpoint import SafeCheckpointHook
from .imitation import BetaRampHook, ImitationLogHook, ImitationPictureHook
from .losses import LossWatchHook
