from .classification import ClassificationHead
