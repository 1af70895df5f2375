"""The benchmarks, their corrupted suites, folders of scans, and the built-in shapes."""

from .base import CloudDataset, collate_clouds
from .corrupting import corrupt_batch
from .folder import ScanFolder
from .folder_parts import PartFolder
from .modelnet import ModelNet10, ModelNet40
from .modelnet40_c import ModelNet40C
from .sampling import BalancedSampler
from .scanobjectnn import ScanObjectNN
from .shapenetpart import ShapeNetPart
from .solids import MeshFolder, SyntheticSolids
from .suite_kinds import SuiteKind
from .suites import GeneratedSuite, StoredSuite
from .synthetic import SyntheticShapes
