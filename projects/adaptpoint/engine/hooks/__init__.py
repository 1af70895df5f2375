from .finishing import FinishingHook
from .imitation import ImitationPictureHook
from .losses import LossWatchHook
from .record import RunRecordHook
from .saving import SafeCheckpointHook
