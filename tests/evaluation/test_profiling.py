import importlib.util
import json
import re

import pytest
import torch
from benchmarks.plain import classifiers, networks, yardstick
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from adaptpoint import ops
from adaptpoint.apis import load_config, profile
from adaptpoint.errors import InputError
from adaptpoint.evaluation import plain_forms, profiling
from adaptpoint.evaluation.counting import counting
from adaptpoint.models import Backbone, Classifier, Encoding
from adaptpoint.models.layers import EdgeConv, nearest
from adaptpoint.registry import MODELS
from helpers import TINY_PLAIN, as_flags, refusal, run, shapes

N = 1024
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr(profiling, "_MOST_RUNS", 3)


def built(word, dataset="modelnet40"):
    return MODELS.build(load_config(f"plain_{word}_{dataset}").model).eval()


def counted(model, points=N):
    channels = model.backbone.in_channels - 3
    cloud = nn.functional.pad(shapes(1, points), (0, channels))
    with counting(model) as count:
        model.logits({"points": cloud, "label": torch.tensor([0])})
    assert count.uncounted == []
    return count.total


def by_torch(network, *inputs):
    with FlopCounterMode(display=False) as counter:
        network(*inputs)
    return counter.get_total_flops() // 2


@pytest.mark.parametrize(
    ("word", "plain"),
    [
        ("pointnext", yardstick.PointNeXtS),
        pytest.param("dgcnn", networks.DGCNN, marks=slow),
        pytest.param("rpc", networks.RPC, marks=slow),
        pytest.param("rscnn", classifiers.RSCNN, marks=slow),
        pytest.param("paconv", classifiers.PAConv, marks=slow),
        pytest.param("curvenet", classifiers.CurveNet, marks=slow),
        pytest.param("simpleview", classifiers.SimpleView, marks=slow),
    ],
)
def test_the_count_is_torchs_own_of_the_network_written_plainly(word, plain, monkeypatch):
    def distances(features):  # in NumPy, where torch does not count them
        rows = features.detach().numpy()
        norms = (rows**2).sum(1, keepdims=True)
        return torch.from_numpy(norms + norms.swapaxes(1, 2) - 2 * rows.swapaxes(1, 2) @ rows)

    for module in (networks, classifiers):
        monkeypatch.setattr(module, "squared_distances", distances)
    model = built(word, "scanobjectnn" if word == "pointnext" else "modelnet40")
    cloud = nn.functional.pad(shapes(1, N), (0, model.backbone.in_channels - 3))
    assert counted(model) == by_torch(plain().eval(), cloud)


def test_pointnet_is_its_papers_440_million():
    assert round(counted(built("pointnet")) / 1e9, 2) == 0.44


def by_level(name, *rows):
    return {rf"{name}\.{level}\.": count for level, count in enumerate(rows)}


T_NETS = {r"alignment\.(hidden|output)": 1}
PATCHES = {r"backbone\.embedding": 128 * 32, "head.category": 1}
UP = (32, 128, 512, N)
# The rows that each linear map meets in the published network, by the first pattern that fits its
# name, and then the products between features.
ROWS = {
    "pointnet": (T_NETS | {"head": 1, "": N}, N * (3 * 3 + 64 * 64)),
    "pointnet2": (
        by_level(r"stages\.0", 512 * 16, 512 * 32, 512 * 128)
        | by_level(r"stages\.1", 128 * 32, 128 * 64, 128 * 128)
        | {"summary": 128, "head": 1},
        0,
    ),
    "pct": (
        by_level("reductions", 512 * 32, 256 * 32)
        | {"stem": N, "query": 2 * 256, "trunk": 256, "head": 1},
        4 * 256 * 256 * (64 + 256),
    ),
    "gdanet": ({"local": N * 30, "key|value": 256, "head": 1, "": N}, 4 * N * 256 * 2 * 32),
    "pointlite": (
        {r"embedding\.position": 160, "embedding": 160 * 16, "merges.*shortcut": 40}
        | {"merges": 160, "summary": 40, "head": 1}
        | by_level("stages", 160, 40),
        0,
    ),
    "pointnet parts": (T_NETS | {"": N}, N * (3 * 3 + 128 * 128)),
    "dgcnn parts": (T_NETS | {"edges|stages": N * 40, "category": 1, "": N}, N * 3 * 3),
    "pointmae parts": (PATCHES | {"backbone": 128, "": N}, 12 * 128 * 128 * 2 * 384),
    "pointbert parts": (
        PATCHES
        | {"blocks": 129, "backbone": 128, "to_coarse": 256, "to_fine": 512}
        | {"refine_coarse": 256 * 4, "refine_fine": 512 * 4, "": N},
        12 * 129 * 129 * 2 * 384,
    ),
    "pointmlp parts": (
        {rf"stages\.{n}\.after": count for n, count in enumerate((512, 128, 32, 8))}
        | by_level("stages", 512 * 32, 128 * 32, 32 * 32, 8 * 32)
        | by_level("summaries", 8, *UP)
        | by_level("(propagations|refinements)", *UP)
        | {"summary|category": 1, "": N},
        0,
    ),
    "pointtransformer parts": (
        by_level("reductions", 512 * 16, 128 * 16, 32 * 16, 8 * 16)
        | {
            rf"{block}\.(position|score)": count * min(count, 16)
            for block, count in (
                *((rf"blocks\.{n}", count) for n, count in enumerate((*UP[::-1], 8))),
                *((rf"steps\.{n}\.block", count) for n, count in enumerate(UP)),
                ("bottom_block", 8),
            )
        }
        | {rf"steps\.{n}\.coarse": count for n, count in enumerate((8, *UP[:-1]))}
        | by_level("blocks", *UP[::-1], 8)
        | by_level("steps", *UP)
        | {"bottom": 8, "": N},
        0,
    ),
}


@slow
@pytest.mark.parametrize("name", ROWS)
def test_the_count_is_that_of_every_matrix_on_its_published_rows(name):
    word, *parts = name.split()
    model, (rows, total) = built(word, "shapenetpart" if parts else "modelnet40"), ROWS[name]
    for key, layer in model.named_modules():
        if isinstance(layer, nn.Linear):
            total += layer.weight.numel() * next(n for at, n in rows.items() if re.search(at, key))
    assert counted(model) == total * (2 if word == "pointlite" else 1)  # its mirrored second pass


@slow
@pytest.mark.skipif(not importlib.util.find_spec("spconv"), reason="needs spconv")
def test_a_sparse_convolution_counts_occupied_pairs():
    model = Classifier(dict(type="SparseResNet", widths=(4, 8), voxel_size=1), dict(num_classes=2))
    in_a_row = torch.tensor([[[0.5, 0.5, 0.5], [1.5, 0.5, 0.5], [2.5, 0.5, 0.5]]])
    with counting(model.eval().backbone) as count:
        model.backbone(in_a_row)
    # Three voxels make 7 pairs, and the two that they merge into make 4.
    assert count.total == 3 * 6 * 4 + 2 * 7 * 4 * 4 + 3 * 4 * 8 + 2 * 4 * 8 * 8
    assert count.uncounted == []


class OwnBackbone(Backbone):
    def __init__(self):
        super().__init__(3, 8)
        self.edges = EdgeConv(3, (4, 8))
        self.mixing = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.matrix = nn.Parameter(torch.ones(8, 8))

    def encode(self, cloud):
        features = self.mixing(self.edges(cloud, nearest(cloud, 5)))
        return Encoding(torch.einsum("bnc,cd->bnd", features, self.matrix).amax(1))


def test_a_users_backbone_of_our_layers_and_torchs():
    model = Classifier(OwnBackbone(), dict(num_classes=2, widths=()))
    costs = profile(model, points=32, batch_size=3)
    of_point = 5 * (6 * 4 + 4 * 8) + (4 * 8 * 8 + 2 * 32 * 8 + 2 * 8 * 16) + 8 * 8
    assert costs["parts"]["backbone"]["multiply_adds"] == 32 * of_point
    assert costs["multiply_adds"] == 32 * of_point + 8 * 2
    assert costs["parameters"] == sum(values.numel() for values in model.parameters())
    assert costs["uncounted"] == []
    assert all(module.training for module in model.modules())
    assert ops.backends.WRAPPERS == []


class Opaque(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4, 7))

    def forward(self, clouds):
        return torch.from_numpy(clouds.detach().numpy().sum(2) @ self.weight.detach().numpy())


def test_a_kernel_that_cannot_be_seen_is_named_until_it_has_a_rule(monkeypatch):
    network = nn.Sequential(nn.Conv1d(3, 4, 3), Opaque())
    costs = profile(network, points=10, channels_first=True)
    assert (costs["multiply_adds"], costs["uncounted"]) == (8 * 3 * 3 * 4, ["network.1"])
    assert "lack those of network.1" in profiling.format_profile(costs)

    monkeypatch.setattr(plain_forms, "_RULES", {})
    plain_forms.plain_form(Opaque)(lambda layer, clouds: len(clouds) * layer.weight.numel())
    costs = profile(network, points=10, channels_first=True)
    assert (costs["multiply_adds"], costs["uncounted"]) == (8 * 3 * 3 * 4 + 28, [])


def test_peak_memory_follows_tensors_until_they_are_freed():
    given = torch.ones(1000)

    def three_at_once():
        for _ in range(5):
            first = given * 2
            second = first.view(10, 100).add_(1) + 1
            del first
            torch.cat([second, second])
            del second

    assert profiling.peak_bytes(three_at_once, [given]) == 3 * 4000


def test_the_command_prints_one_json_object_for_a_segmenter(capsys):
    flags = "profile", "plain_pointnext_syntheticparts", "--json", *as_flags(TINY_PLAIN)
    run(*flags)
    one = json.loads(capsys.readouterr().out)
    run(*flags, "--batch-size", 4)
    four = json.loads(capsys.readouterr().out)
    assert (one["points"], four["batch_size"]) == (64, 4)
    assert one["multiply_adds"] == four["multiply_adds"] > one["parts"]["head"]["multiply_adds"] > 0
    assert four["peak_memory_bytes"] > 2 * one["peak_memory_bytes"]
    assert one["latency_ms"] > one["network_latency_ms"] > 0


def test_shipped_weights_are_counted_on_the_points_that_their_front_end_keeps(capsys):
    run("profile", "modelnet40")
    assert "1,024 points, of which the network gets" in capsys.readouterr().out
    assert profile("modelnet40", points=300)["points"] == 300


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--points", 0), "must be positive"),
        (("--points", 10**9), "points in all"),
        (("--points", 5), "at least 20 points"),
        (("--device", "abacus"), "the device 'abacus' cannot be used"),
    ],
)
def test_bad_options_are_refused(capsys, flags, message):
    assert message in refusal(capsys, "profile", "plain_dgcnn_modelnet40", *flags)


def test_a_module_is_not_moved():
    with pytest.raises(InputError, match="where it is"):
        profile(nn.Linear(3, 2), device="cpu")
