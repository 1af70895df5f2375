from .finishing import FinishingHook
from .imitation import ImitationPictureHook, ImitatorLearningHook
from .losses import LossWatchHook
from .record import RunRecordHook
from .saving import SafeCheckpointHook
