"""AdaptPoint: learned augmentation (Wang et al., ICCV 2023)."""

from .controllers import DeformationController, MaskController
from .discriminator import Discriminator, SpectralPointNet
from .extractor import FeatureExtractor
from .imitating import ImitatingMethod
from .imitator import CorruptionSimulator, Imitation, Imitator
from .learning import Learning, measure_learning
from .losses import adversarial_loss, discriminator_loss, feedback_loss
from .wrapper import AdaptPoint
