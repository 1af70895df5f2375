"""Registered steps for dataset pipelines and for whole batches on the device."""

from .base import CloudTransform
from .compose import Steps, compose
from .conventional import RandomScale, RandomShift, RandomTurn, ShufflePoints
from .corrupt import Corrupt
from .preparation import AppendHeight, FarthestPointResample, NormalizePoints
