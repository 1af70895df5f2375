"""The searches that are written in ONNX's text give what the kernels give."""

import onnxruntime
import pytest
import torch

from adaptpoint import ops
from adaptpoint.apis.onnx_graphs import _trace


class Searches(torch.nn.Module):
    def forward(self, scan):
        cloud = scan[None]
        return ops.farthest_point_sample(cloud, 40), *ops.knn(cloud, cloud, 5)


@pytest.fixture(scope="module")
def session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = _trace(Searches(), [torch.rand(400, 3)])
    assert {"Loop", "Scan"} <= {node.op_type for node in model.graph.node}
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("size", [5, 16, 39, 40, 41, 333])
@pytest.mark.parametrize("lattice", [2, 1000], ids=["copies", "distinct"])
def test_any_size_and_any_ties(session, size, lattice):
    generator = torch.Generator().manual_seed(size)
    scan = torch.randint(lattice, (size, 3), generator=generator).float()
    found = session.run(None, {"scan": scan.numpy()})
    for theirs, ours in zip(found, Searches()(scan), strict=True):
        assert torch.equal(torch.from_numpy(theirs), ours)
