"""Registered steps for dataset pipelines and for whole batches on the device."""

from .balancing import BalanceParts
from .base import CloudTransform
from .choices import OnSomeClouds, RandomMirror, RandomSubset
from .conventional import (
    ConvDA,
    RandDrop,
    RandomJitter,
    RandomScale,
    RandomShift,
    RandomTilt,
    RandomTurn,
    ShufflePoints,
)
from .corrupt import Corrupt
from .defenses import SOR, SRS
from .inputs import ScaleInputs
from .mixing import PointCutMix, PointMixup, RSMix
from .pointwolf import PointWOLF
from .preparation import (
    AppendHeight,
    CleanSample,
    Denoise,
    EvenSample,
    FarthestPointResample,
    NormalizePoints,
    ScalePoints,
)
