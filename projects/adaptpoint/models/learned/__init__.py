"""Our learned augmentation: AdaptPoint's idea, with an imitator that learns by trial."""

from .imitator import PolicyImitator, Trial
from .method import PolicyAugmentation
