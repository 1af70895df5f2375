import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from adaptpoint import ops
from adaptpoint import transforms as T
from adaptpoint.batch import UNLABELED, soft_labels
from adaptpoint.datasets import SyntheticShapes
from adaptpoint.errors import InputError
from adaptpoint.geometry.frames import normalize
from helpers import shapes

MIXERS = [
    T.RSMix(probability=1),
    T.RSMix("knn", probability=1),
    T.PointCutMix("R", probability=1),
    T.PointCutMix("K", probability=1),
]
RANDOM = [
    T.PointWOLF(),
    T.PointWOLF(sampling="random"),
    T.ConvDA(True, (0.8, 1.2), 0.1, 0.05, True),
    T.Corrupt("add_local", 2),
]


def tagged(clouds=8, points=200):
    """Each point carries its own number as a channel and as its part."""
    numbers = torch.arange(clouds * points).view(clouds, points)
    return {
        "points": torch.cat([shapes(clouds, points), numbers[..., None]], 2),
        "part": numbers,
        "label": torch.arange(clouds),
    }


@pytest.mark.parametrize("mixer", MIXERS)
@pytest.mark.parametrize("seed", range(4))
def test_mixing_keeps_n_moves_rigidly_and_weighs_by_the_inserted_share(mixer, seed, device):
    torch.manual_seed(seed)
    batch = {key: values.to(device) for key, values in tagged().items()}
    mixed = mixer(batch)
    assert mixed["points"].shape == batch["points"].shape
    assert torch.equal(mixed["points"][..., 3].long(), mixed["part"])
    assert sorted(mixed["mix_labels"][:, 1].tolist()) == list(range(8))
    moves = mixed["points"][..., :3] - batch["points"].flatten(0, 1)[mixed["part"], :3]
    for row, (own, partner) in enumerate(mixed["mix_labels"].tolist()):
        if own == partner:
            continue
        inserted = mixed["part"][row] // 200 == partner
        assert torch.equal(mixed["points"][row, ~inserted], batch["points"][row, ~inserted])
        assert_close(moves[row, inserted], moves[row, inserted][:1].expand(int(inserted.sum()), 3))
        assert_close(
            soft_labels(mixed, 8)[row, [own, partner]],
            torch.stack([(~inserted).sum(), inserted.sum()]) / 200,
        )


@pytest.mark.parametrize("neighborhood", ["ball", "knn"])
def test_rsmix_draws_a_size_for_each_cloud_up_to_its_limit(neighborhood):
    shares = T.RSMix(neighborhood, max_points=30, probability=1)(shapes(100, 100)).share
    assert shares.min() > 0 and shares.max() == pytest.approx(0.3) and len(shares.unique()) > 10


def test_rsmix_takes_a_random_subset_of_an_overfull_ball():
    batch = tagged(100, 100)
    batch["points"][..., :3] *= 1e-4
    replaced = T.RSMix(probability=1)(batch)["part"] != batch["part"]
    assert abs(replaced[:, :50].sum() / replaced.sum() - 0.5) < 0.03


def test_rsmix_mixes_half_of_the_batches():
    clouds = shapes(2, 16)
    assert 70 < sum(bool(T.RSMix()(clouds).share.any()) for _ in range(200)) < 130


def test_two_mixers_in_a_row_keep_all_their_labels():
    mixed = MIXERS[0](MIXERS[2](tagged()))
    assert mixed["mix_labels"].shape == (8, 4)
    assert_close(mixed["mix_weights"].sum(1), torch.ones(8))


def test_pointmixup_moves_each_point_toward_its_match():
    cloud = shapes(1, 60)
    clouds = torch.cat([cloud[:, torch.randperm(60)] + 0.001 * n for n in range(6)])
    points, partner, share = T.PointMixup()(clouds)
    assert 0 < share.min() <= share.max() <= 0.5
    assert_close(
        (points - clouds).mean(1),
        (0.001 * share * (partner - torch.arange(6)))[:, None].expand(6, 3),
    )
    assert (points - clouds).norm(dim=2).mean() < 0.01


def test_pointwolf_with_zero_ranges_only_normalises():
    clouds = shapes(3, 100) * 2 + 1
    assert_close(T.PointWOLF(max_degrees=0, max_scale=1, max_shift=0)(clouds), normalize(clouds))


@pytest.mark.parametrize("transform", [*MIXERS, *RANDOM])
def test_a_seed_fixes_the_result_and_the_input_is_left_alone(transform):
    batch, results = tagged(), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(transform(batch)["points"])
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])
    assert_close(batch, tagged(), rtol=0, atol=0)


@pytest.mark.parametrize("transform", RANDOM)
def test_a_sample_an_array_and_a_batch_get_the_same_treatment(transform):
    cloud, results = shapes(1, 100), []
    for given in ({"points": cloud}, cloud[0], {"points": cloud[0].numpy(), "name": "kept"}):
        torch.manual_seed(3)
        results.append(transform(given))
    assert torch.equal(results[0]["points"][0], results[1])
    assert np.array_equal(results[2]["points"], results[1]) and results[2]["name"] == "kept"


def test_corruptions_carry_labels_and_leave_added_points_without():
    corrupted = T.Corrupt("add_local", 5)(tagged())
    assert torch.equal(corrupted["points"][:, :200, 3].long(), corrupted["part"][:, :200])
    assert (corrupted["part"][:, 200:] == UNLABELED).all() and not corrupted["points"][
        :, 200:, 3
    ].any()


def test_wolfmix_works_per_sample_and_workers_draw_differently():
    wolf = dict(type="PointWOLF")
    dataset = SyntheticShapes(
        "train", 1, 64, pipeline=[wolf, dict(type="RSMix", probability=1, pre_transform=[wolf])]
    )
    first, second = DataLoader(dataset, 2, sampler=[0] * 4, num_workers=2)
    assert not torch.equal(first["points"], second["points"])
    assert first["mix_weights"].shape == (2, 2) and first["mix_weights"].min() > 0


def test_height_is_measured_from_the_lowest_point():
    assert T.AppendHeight()(torch.tensor([[0.0, 5, 0], [1, 7, 1]]))[:, 3].tolist() == [0, 2]


def test_turning_keeps_heights_and_distances():
    clouds = shapes(4, 30)
    turned = T.RandomTurn()(clouds)
    assert_close(turned[..., 1], clouds[..., 1])
    assert_close(turned.norm(dim=2), clouds.norm(dim=2))
    assert not torch.allclose(turned, clouds)


def test_resampling_keeps_the_same_ranks_of_every_cloud():
    batch = tagged(2)
    kept = T.FarthestPointResample(50, 60)(batch)["part"] % 200
    picks = ops.farthest_point_sample(batch["points"][..., :3], 60).tolist()
    ranks = [
        [order.index(point) for point in row]
        for order, row in zip(picks, kept.tolist(), strict=True)
    ]
    assert ranks[0] == ranks[1] and len(set(ranks[0])) == 50


def test_randdrop_overwrites_with_the_first_point():
    batch = tagged(50)
    parts = T.RandDrop()(batch)["part"]
    dropped = parts != batch["part"]
    assert torch.equal(parts[dropped], batch["part"][:, :1].expand(-1, 200)[dropped])
    assert 0.7 < dropped.float().mean(1).max() < 0.95


def test_sor_and_even_sampling_remove_outliers_and_srs_removes_its_count():
    batch = tagged(1, 400)
    batch["points"][0, :3, :3] = 3 * torch.eye(3)
    assert T.SOR()(batch)["part"].tolist() == [list(range(3, 400))]
    assert T.EvenSample(500)(batch)["part"].min() >= 3
    assert len(T.SRS(150)(batch)["part"].unique()) == 250


def test_even_sampling_spares_a_sparse_cloud():
    assert len(T.EvenSample(256)(tagged(1, 256))["part"].unique()) > 245


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: T.RSMix()({"points": torch.rand(9, 3), "label": 1}), "no partner to draw"),
        (lambda: T.RSMix()(torch.rand(1, 9, 3)), "no partner to draw"),
        (lambda: T.RSMix(theta=0), "theta > 0"),
        (lambda: T.RSMix(probability=2), "a probability"),
        (lambda: T.RSMix("cube"), "'ball' or 'knn'"),
        (lambda: T.PointWOLF(max_scale=0.5), "max_scale >= 1"),
        (lambda: T.PointWOLF()(torch.rand(9, 2)), r"not \(9, 2\)"),
        (
            lambda: T.PointWOLF()({"points": torch.rand(9, 3), "part": torch.zeros(8)}),
            "one label for each",
        ),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


@pytest.mark.parametrize("neighborhood", ["ball", "knn"])
def test_rsmix_by_an_amount_of_zero_changes_nothing(neighborhood):
    """On a GPU, that is how it leaves a batch unmixed."""
    batch, partners = (
        {"points": torch.rand(3, 50, 3), "part": torch.full((3, 50), part)} for part in (0, 1)
    )
    mixed, share = T.RSMix(neighborhood).mix(batch, partners, torch.zeros(3, 1))
    assert all(torch.equal(mixed[key], batch[key]) for key in batch) and not share.any()
