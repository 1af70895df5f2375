"""Backbones, heads, task models, and the methods that train them."""

from .adaptpoint import AdaptPoint, Discriminator, Imitator
from .backbones import Backbone, Encoding, PointNeXt
from .classifier import Classifier
from .heads import ClassificationHead
from .method import LearnedAugmentation
from .preprocessor import CloudPreprocessor
from .task import TaskModel
