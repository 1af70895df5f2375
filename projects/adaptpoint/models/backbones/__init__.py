from .adapter import MMDet3DBackbone
from .base import Backbone, Encoding
from .dgcnn import DGCNN
from .gdanet import GDANet
from .pct import PCT, RPC
from .pointmae import PointMAE
from .pointnet import PointNet
from .pointnet2 import PointNet2
from .pointnext import PointNeXt
from .sparse import SparseResNet
