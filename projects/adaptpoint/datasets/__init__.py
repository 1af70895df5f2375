"""The benchmarks, their corrupted suites, and the built-in shapes."""

from .base import CloudDataset, collate_clouds
from .corrupting import corrupt_batch
from .folder import ScanFolder
from .modelnet import ModelNet10, ModelNet40
from .scanobjectnn import ScanObjectNN
from .shapenetpart import ShapeNetPart
from .suites import GeneratedSuite, StoredSuite
from .synthetic import SyntheticShapes
