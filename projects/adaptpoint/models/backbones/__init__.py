from .adapter import MMDet3DBackbone
from .base import Backbone, Encoding
from .curvenet import CurveNet
from .dgcnn import DGCNN
from .gdanet import GDANet
from .paconv import PAConv
from .pct import PCT, RPC
from .pointbert import PointBERT
from .pointlite import PointLite
from .pointmae import PointMAE
from .pointmlp import PointMLP
from .pointnet import PointNet
from .pointnet2 import PointNet2
from .pointnext import PointNeXt
from .pointtransformer import PointTransformer
from .rscnn import RSCNN
from .simpleview import SimpleView
from .sparse import SparseResNet
