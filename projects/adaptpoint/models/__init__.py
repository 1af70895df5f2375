"""Backbones, heads, task models, and the methods that train them."""

from .adaptpoint import AdaptPoint, Discriminator, Imitator
from .backbones import Backbone, Encoding, PointNeXt
from .classifier import Classifier
from .heads import ClassificationHead
from .method import LearnedAugmentation
from .pointaugment import PointAugment
from .preprocessor import CloudPreprocessor
from .segmenter import PartSegmenter
from .task import TaskModel
from .voting import VotingTTA
