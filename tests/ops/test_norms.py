import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm
from torch.testing import assert_close

from adaptpoint import ops
from adaptpoint.errors import InputError
from helpers import with_gradients


def test_norm_affine_is_a_batch_norm(on_backend):
    def folded(rows, weight, bias):
        variance, mean = torch.var_mean(rows, 0, correction=0)
        scale, shift = ops.norm_affine(mean, variance, weight, bias, 0.1)
        return rows * scale + shift

    def torchs(rows, weight, bias):
        return F.batch_norm(rows, None, None, weight, bias, training=True, eps=0.1)

    inputs = torch.randn(6, 300) + 1, torch.randn(300), torch.randn(300)
    found = with_gradients(folded, *map(on_backend, inputs))
    assert_close(found, with_gradients(torchs, *inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 15), (150, 3), (70, 130)])
def test_spectral_normalization_follows_torchs(on_backend, shape):
    layer = spectral_norm(nn.Linear(shape[1], shape[0]))
    theirs = layer.parametrizations.weight[0]
    left, right = on_backend(theirs._u.clone()), on_backend(theirs._v.clone())
    weight = torch.randn(shape)  # another, so that each iteration moves the vectors far

    def ours_thrice(weight):
        steps = (True, False, True)
        return tuple(ops.spectrally_normalized(weight, left, right, iterate) for iterate in steps)

    def theirs_thrice(weight):
        return tuple(theirs.train(iterate)(weight) for iterate in (True, False, True))

    found = with_gradients(ours_thrice, on_backend(weight))
    assert_close(found, with_gradients(theirs_thrice, weight), atol=1e-4, rtol=1e-4)
    assert_close((left.cpu(), right.cpu()), (theirs._u, theirs._v))


def test_vectors_of_another_length_are_refused():
    four, five = torch.ones(4), torch.ones(5)
    with pytest.raises(InputError, match=r"vector of 4 on cpu, not \(5,\)"):
        ops.norm_affine(four, four, four, five, 1e-5)
    with pytest.raises(InputError, match="vector of 4"):
        ops.spectrally_normalized(torch.ones(4, 5), five, four, True)


def test_scaled_and_shifted_has_the_gradients_of_its_formula():
    inputs = torch.randn(2, 5, 3), torch.randn(3), torch.randn(3)
    assert_close(
        with_gradients(ops.scaled_and_shifted, *inputs),
        with_gradients(lambda values, scale, shift: values * scale + shift, *inputs),
    )
