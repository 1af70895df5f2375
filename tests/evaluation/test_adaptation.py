import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.datasets import GeneratedSuite, SyntheticShapes
from adaptpoint.datasets.suite_kinds import suite_kind
from adaptpoint.errors import InputError
from adaptpoint.evaluation import Adaptation, adapting
from adaptpoint.evaluation.adapting import Adapting
from adaptpoint.models import Backbone, Classifier, Encoding
from adaptpoint.models.foreign import ForeignModel
from adaptpoint.models.layers import EdgeConv, dense_stack, nearest, pool_cloud
from adaptpoint.registry import ADAPTATIONS
from helpers import refusal, results_in, run, shapes, tiny_config, write_h5


class Plain(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.points = nn.Sequential(nn.Linear(3, 8), nn.ReLU())
        self.head = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(dropout), nn.Linear(8, 10))
        nn.init.normal_(self.head[2].weight, std=2)

    def forward(self, clouds):
        return self.head(self.points(clouds).amax(1))


def as_published(network, clouds, kind, size=32):
    """ModelNet40-C's loop, on one file."""
    network, logits = copy.deepcopy(network), []
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm1d)]
    for batch in clouds.split(size):
        network.train()
        optimizer = torch.optim.SGD([p for n in norms for p in n.parameters()], 1e-3, momentum=0.9)
        for _ in range(10 if kind == "tent" else 1):
            optimizer.zero_grad()
            output = network(batch)
            if kind == "tent":
                (-(output.softmax(1) * output.log_softmax(1)).sum(1).mean()).backward()
                optimizer.step()
        logits.append(network.eval()(batch).detach())
    return torch.cat(logits)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    generated = GeneratedSuite(SyntheticShapes("test", 4, 32), 0, suite_kind("jitter"))
    generated.write(folder := tmp_path_factory.mktemp("suite"))
    return generated, dict(corrupted_root=folder, suite="jitter")


@pytest.mark.parametrize("kind", ["bn", "tent"])
def test_every_split_is_the_published_loop_from_the_trained_weights(kind, suite, tmp_path):
    (generated, options), network = suite, Plain()
    before = copy.deepcopy(network.state_dict())
    results = apis.score(network, "synthetic", batch_size=7, adapt=kind, out=tmp_path, **options)
    assert results["test_time"] == [f"{kind.upper()} adaptation"]
    assert results["adaptation"].items() >= {"type": kind, "batch_size": 32}.items()
    kept = np.load(tmp_path / "predictions.npz")
    for column, split in enumerate(generated.kind.splits):
        logits = as_published(network, generated.load(split)["points"], kind)
        confidence, predicted = logits.softmax(1).max(1)
        assert kept["predicted"][:, column].tolist() == predicted.tolist()
        assert np.allclose(kept["confidence"][:, column], confidence, atol=1e-3)
    assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert network.training
    assert all(p.requires_grad and p.grad is None for p in network.parameters())


class Fused(Backbone):
    def __init__(self):
        super().__init__(3, 16)
        self.edges, self.points = EdgeConv(3, (4, 4, 8)), dense_stack([8, 16])

    def encode(self, cloud):
        return Encoding(pool_cloud(self.points, self.edges(cloud, nearest(cloud, 4))))


class WrittenOut(nn.Module):
    """The same weights, through torch's own modules."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, cloud):
        def through(layers, values):
            for layer in layers:
                rows = layer.norm(layer.linear(values.flatten(0, -2))).relu()
                values = rows.unflatten(0, values.shape[:-1])
            return values

        near = cloud[torch.arange(len(cloud))[:, None, None], nearest(cloud, 4)]
        own = cloud[:, :, None].expand_as(near)
        edges = through(self.model.backbone.edges.layers, torch.cat([near - own, own], -1))
        pooled = through(self.model.backbone.points, edges.max(2).values).max(1).values
        return self.model.head.output(pooled)


def adapted_logits(config, model, clouds):
    step = Adapting(config, model, torch.arange(4)).fresh_step(lambda copy: copy.test_step)
    with torch.no_grad():
        answers = [answer for batch in clouds.split(4) for answer in step({"points": batch})]
    return torch.stack([answer["logits"] for answer in answers])


@pytest.mark.parametrize("kind", ["bn", "tent"])
def test_fused_layers_adapt_as_torchs_own_do_even_if_frozen(kind):
    model, clouds = Classifier(Fused(), dict(num_classes=5, widths=())), shapes(8, 24)
    nn.init.normal_(model.head.output.weight)
    expected = as_published(WrittenOut(copy.deepcopy(model)), clouds, kind, size=4)
    model.backbone.freeze()
    assert_close(adapted_logits(kind, model, clouds), expected, atol=1e-3, rtol=1e-3)
    assert (model.eval()(clouds) - expected).abs().max() > 0.1


@pytest.mark.parametrize("kind", ["bn", "tent"])
def test_a_last_lone_cloud_is_only_predicted(kind):
    assert len(adapted_logits(kind, ForeignModel(Plain()), shapes(5, 8))) == 5


def test_dropout_is_seeded_for_each_split_and_leaves_the_callers_draws_alone(suite, tmp_path):
    network, kept = Plain(dropout=0.5), []
    for seed in (1, 2):
        torch.manual_seed(seed)
        apis.score(network, "synthetic", adapt="tent", clean_only=True, out=tmp_path, **suite[1])
        kept.append((np.load(tmp_path / "predictions.npz")["confidence"], torch.rand(1)))
    assert np.array_equal(kept[0][0], kept[1][0])
    assert kept[0][1] != kept[1][1]


@pytest.fixture
def spy():
    @ADAPTATIONS.register_module("spy")
    class Spy(Adaptation):
        seen = []

        def adapt(self, model, batch):
            self.seen.append(batch)

    yield Spy
    del ADAPTATIONS.module_dict["spy"]


def test_a_users_own_gets_no_labels_and_no_batches_of_one_class(spy, tmp_path):
    clouds, labels, network = shapes(40, 1024), np.arange(40) // 10, Plain()
    write_h5(tmp_path / "ply_data_test0.h5", clouds, np.array([1, 2, 8, 12])[labels])
    options = dict(data_root=tmp_path, clean_only=True)
    apis.score(network, "modelnet10", out=tmp_path / "plain", **options)
    results = apis.score(
        network, "modelnet10", adapt=dict(type="spy", batch_size=10), out=tmp_path, **options
    )
    assert results["test_time"] == ["Spy adaptation (batch_size=10, shuffled)"]
    assert [list(batch) for batch in spy.seen] == [["points"]] * 4
    rows = torch.cdist(spy.seen[0]["points"].flatten(1), clouds.flatten(1)).argmin(1)
    assert len(set(labels[rows])) > 2
    plain, adapted = (np.load(at / "predictions.npz") for at in (tmp_path / "plain", tmp_path))
    assert np.allclose(adapted["confidence"], plain["confidence"], atol=1e-3)


@pytest.mark.parametrize(
    ("adapt", "message"),
    [
        ("tta", r"'tta' is no test-time adaptation \(bn, tent\)"),
        (dict(type="bn", steps=2), "the adaptation 'bn'.*steps"),
        (dict(type="tent", steps=0), "steps must be a positive integer"),
        (dict(type="bn", batch_size=1), "batch_size over 1"),
    ],
)
def test_bad_settings_are_refused(adapt, message):
    with pytest.raises(InputError, match=message):
        Adapting(adapt, ForeignModel(Plain()), torch.arange(4))


def test_a_model_without_norms_and_several_processes_are_refused(monkeypatch):
    with pytest.raises(InputError, match="the model has none"):
        Adapting("bn", ForeignModel(nn.Linear(3, 2)), torch.arange(4))
    monkeypatch.setattr(adapting, "get_world_size", lambda: 2)
    with pytest.raises(InputError, match="needs a single process"):
        Adapting("bn", ForeignModel(Plain()), torch.arange(4))


@pytest.mark.slow
def test_the_command_gives_a_row_of_its_own_and_leaves_the_checkpoint(tmp_path, capsys):
    options = {"test_cfg.suite": "jitter", "default_hooks.finishing.calibration": False}
    apis.train(tiny_config("plain", tmp_path, options=options))
    checkpoint = tmp_path / "epoch_1.pth"
    before, test = checkpoint.read_bytes(), ("test", checkpoint, "--suite", "jitter", "--work-dir")
    run(*test, tmp_path / "tent", "--adapt", "tent", "--cfg-options", "test_cfg.adapt.steps=2")
    assert "At test time: TENT adaptation (steps=2)" in capsys.readouterr().out
    run(*test, tmp_path / "bn", "--adapt", "bn", "--tta", "--clean-only")
    assert results_in(tmp_path / "bn")["test_time"] == ["12 votes", "BN adaptation"]
    assert checkpoint.read_bytes() == before
    table = apis.report([tmp_path])
    assert "| plain_pointnext_synthetic + TENT adaptation (steps=2) " in table
    assert "±" not in table
    assert "one cloud at a time" in refusal(
        capsys, *test, tmp_path / "x", "--adapt", "bn", "--defense", "sor"
    )


@pytest.mark.slow
def test_a_run_that_adapts_at_its_end_resumes_so_and_is_scored_later_without(tmp_path):
    options = {"test_cfg.clean_only": True, "test_cfg.adapt.type": "bn"}
    apis.train(tiny_config("plain", tmp_path, options=options))
    run("train", "plain_pointnext_synthetic", "--resume", "--epochs", 2, "--work-dir", tmp_path)
    assert results_in(tmp_path)["test_time"] == ["BN adaptation"]
    later = apis.test(
        tmp_path / "epoch_2.pth", options={"test_cfg.clean_only": True}, work_dir=tmp_path
    )
    assert later["test_time"] == []
