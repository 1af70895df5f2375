"""What users call from Python."""

from .attacking import attack
from .config import load_config
from .conversion import convert
from .exporting import export
from .fetching import fetch
from .inference import PointCloudInferencer
from .pictures import show
from .repeating import cross_validate, train_seeds
from .reporting import report
from .runs import test, train, write_suite
from .scoring import score
