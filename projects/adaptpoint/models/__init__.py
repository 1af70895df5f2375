"""Backbones, heads, task models, and the methods that train them."""

from .adaptpoint import AdaptPoint, Discriminator, Imitator
from .backbones import Backbone, Encoding, PointNeXt
from .classifier import Classifier
from .decoders import Decoder
from .heads import ClassificationHead, PartHead
from .learned import PolicyAugmentation, PolicyImitator
from .method import Method, frozen
from .pointaugment import PointAugment
from .pointwise import PointwiseClassifier
from .preprocessor import CloudPreprocessor
from .restorers import OccupancyNetwork, PatchAutoEncoder, PUNet, Restorer
from .segmenter import PartSegmenter
from .task import TaskModel
from .voting import VotingTTA
