from .category import CategoryEmbedding, OneHotCategory
from .classification import ClassificationHead
from .losses import PartCrossEntropy
from .segmentation import DecoderPartHead, PartHead, PointwisePartHead
