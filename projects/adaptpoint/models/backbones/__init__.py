from .base import Backbone, Encoding
from .pointnext import PointNeXt
