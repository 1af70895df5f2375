"""AdaptPoint: learned augmentation (Wang et al., ICCV 2023)."""

from .controllers import DeformationController, MaskController
from .discriminator import Discriminator, SpectralPointNet
from .extractor import FeatureExtractor
from .imitator import CorruptionSimulator, Imitation, Imitator
from .losses import adversarial_loss, discriminator_loss, feedback_loss
from .wrapper import AdaptPoint
