"""Metrics, baselines, and the results that they add up to."""

from .adaptation import Adaptation
from .console import format_results
from .mean_scores import MeanScores
from .measuring import Measurer
from .metrics import Accuracy
from .part_iou import PartIoU
from .pooling import pooled
from .results import read_results, write_results
from .robustness import Scores, summarize
from .scoring import Scoring
