"""The networks of the defences that rebuild a cloud."""

from .autoencoder import PatchAutoEncoder
from .base import PointRestorer, Restorer
from .occupancy import OccupancyNetwork
from .punet import PUNet
