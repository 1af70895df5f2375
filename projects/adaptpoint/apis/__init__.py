"""What users call from Python."""

from .config import load_config
from .conversion import convert
from .runs import test, train, write_suite
