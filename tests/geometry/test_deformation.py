import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from adaptpoint.geometry.deformation import Deformation, deform, thin_out
from adaptpoint.geometry.draws import Draws
from adaptpoint.geometry.frames import euler_rotation, normalize
from helpers import shapes


def test_rotations_are_true_rotations_in_z_y_x_order():
    angles = torch.randn(50, 3).double()
    assert_close(
        euler_rotation(angles),
        torch.from_numpy(Rotation.from_euler("xyz", angles.numpy()).as_matrix()),
    )


def test_deformation_is_the_kernel_regression_of_the_anchors_maps():
    xyz, axes = shapes(2, 50).double(), torch.tensor([[[1.0, 0, 1]], [[0, 1, 0]]]).double()
    anchors, angles, scales, shifts = deformation = Deformation(*torch.rand(4, 2, 4, 3).double())
    local = xyz[:, None] - anchors[:, :, None]
    moved = local @ euler_rotation(angles) * scales[:, :, None] + (shifts + anchors)[:, :, None]
    weights = (-(local * axes[:, None]).square().sum(-1, keepdim=True) / (2 * 0.5**2)).exp()
    assert_close(
        deform(xyz, deformation, axes, 0.5), normalize((weights * moved).sum(1) / weights.sum(1))
    )


def test_a_point_far_from_every_anchor_stays_finite():
    assert (
        deform(shapes(1, 50) * 100, Deformation(*torch.rand(4, 1, 4, 3)), torch.ones(1, 1, 3), 0.5)
        .isfinite()
        .all()
    )


def test_each_part_is_off_half_of_the_time():
    ones = torch.ones(2000, 4, 3)
    _, angles, scales, shifts = thin_out(Deformation(ones, ones, 2 * ones, ones), Draws(ones))
    for active in (angles != 0, scales != 1, shifts != 0):
        assert abs(active.any(2).float().mean() - 0.5) < 0.02
    assert len((shifts != 0).flatten(0, 1).unique(dim=0)) == 8


def test_normalising_one_position_gives_the_origin():
    assert torch.equal(normalize(torch.ones(1, 4, 3)), torch.zeros(1, 4, 3))
