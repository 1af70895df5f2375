from .classification import ClassificationHead
from .segmentation import DecoderPartHead, PointwisePartHead
