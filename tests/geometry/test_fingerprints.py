import pytest
import torch

from adaptpoint.geometry.fingerprints import find_twins, fingerprints, scan_fingerprint
from helpers import shapes


@pytest.mark.parametrize("points", [30, 1000, 100_000])
def test_a_copy_matches_and_another_sampling_of_the_same_surface_does_not(points):
    first, second = shapes(3, 2 * points).double().chunk(2, 1)
    copies = ((first[:, torch.randperm(points)] * 3 + 1000) * 1000).round().float()
    assert find_twins(fingerprints(torch.cat([copies, second])), fingerprints(first)) == [
        0,
        1,
        2,
        -1,
        -1,
        -1,
    ]


@pytest.mark.parametrize("stray", [0, 1e9])
def test_strays_do_not_make_different_scans_alike(stray):
    scans = torch.cat([shapes(10, 200).double() + 5e6, torch.full((10, 20, 3), stray)], 1)
    prints = torch.stack(list(map(scan_fingerprint, scans)))
    assert find_twins(prints, prints) == list(range(10))
