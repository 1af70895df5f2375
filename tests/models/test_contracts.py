"""What a downstream network can rely on."""

import copy
import os
import sys
import types

import pytest
import torch
from mmengine.model import BaseModule, PretrainedInit
from torch import nn
from torch.testing import assert_close

from adaptpoint.errors import InputError
from adaptpoint.models import (
    Backbone,
    ClassificationHead,
    Classifier,
    Decoder,
    Discriminator,
    Encoding,
    PartSegmenter,
    PointNeXt,
)
from adaptpoint.models.layers import Dense, Level
from adaptpoint.models.published import Layout, Rule, load_published

SMALL = dict(type="PointNeXt", width=4, stages=2)
HEAD = dict(num_classes=3, widths=(8,))
PARTS = dict(num_classes=2, num_parts=3)


class Pictorial(Backbone):
    """Has 2-D layers, a bare parameter, a layout, and no levels."""

    def __init__(self):
        super().__init__(3, 4)
        self.layers = nn.Sequential(nn.Conv2d(3, 4, (3, 1)), nn.BatchNorm2d(4, eps=0.01))
        self.mixing = nn.Parameter(torch.rand(4, 4))
        self.last = Dense(4, 4)
        self.last.norm.eps = 0.02

    def encode(self, cloud):
        return Encoding(self.last(self.layers(cloud.mT[..., None]).amax((2, 3)) @ self.mixing))

    def published_layouts(self):
        rules = [
            Rule("flat", "backbone.mixing", lambda values: values.view(4, 4).T),
            Rule(r"net\.(\d)\.gamma", "backbone.layers.{0}.weight"),
            Rule(r"net\.(\d)", "backbone.layers.{0}"),
            Rule(r"last\.(\w+)", "backbone.last.{0}"),
        ]
        return [Layout("its authors'", rules, backbone_only=True)]


class Conditioned(Backbone):
    def __init__(self, num_categories=0):
        width = 3 + num_categories
        super().__init__(3, width, [width], num_categories=num_categories)

    def encode(self, cloud):
        return Encoding(cloud.amax(1), [Level(cloud[..., :3], cloud)])


def pretrained(path, prefix=None):
    return dict(type="Pretrained", checkpoint=str(path), prefix=prefix)


def test_a_backbone_without_levels_classifies_and_says_what_it_cannot_do():
    assert Classifier(dict(type=Pictorial), HEAD)(torch.rand(2, 9, 3)).shape == (2, 3)
    with pytest.raises(InputError, match=r"mean_pooling=True needs features .* but Pictorial"):
        Classifier(Pictorial(), HEAD, mean_pooling=True)
    with pytest.raises(InputError, match=r"segmentation needs features .* but Pictorial"):
        PartSegmenter(Pictorial(), PARTS)


def test_only_a_segmenter_gives_its_backbone_the_category():
    model, seen = PartSegmenter(dict(type=Conditioned), PARTS), []
    model.backbone.register_forward_hook(lambda _, inputs, encoding: seen.append(encoding))
    model(torch.rand(2, 9, 3), label=torch.tensor([1, 0]))
    assert seen[0].pooled[:, 3:].tolist() == [[0, 1], [1, 0]]
    assert Classifier(dict(type=Conditioned), HEAD).backbone.num_categories == 0
    with pytest.raises(InputError, match="only a segmenter is given the category"):
        Classifier(Conditioned(2), HEAD)(torch.rand(2, 9, 3))


def test_modules_serve_wherever_configs_do():
    backbone, head = PointNeXt(width=4, stages=2), ClassificationHead(16, 3)
    model = Classifier(backbone, head)
    assert model.backbone is backbone and model.head is head
    assert Discriminator(backbone).backbone is backbone
    part_head = PartSegmenter(backbone, PARTS).head
    assert PartSegmenter(backbone, part_head).head is part_head
    with pytest.raises(InputError, match="Linear is no backbone"):
        Classifier(nn.Linear(3, 4), HEAD)


def test_a_segmenters_decoder_category_and_loss_are_replaced_one_by_one():
    class Offsets(Decoder):
        joins_context = True

        def forward(self, encoding, xyz, category):
            return xyz + category[:, None, :1]

    class Count(nn.Module):
        def forward(self, logits, parts, smoothed):
            return parts.sum(1)

    head = dict(decoder=Offsets(3), category=dict(type="OneHotCategory"), loss=Count())
    model = PartSegmenter(SMALL, dict(type="PartHead", widths=(), dropout=(), **head, **PARTS))
    xyz, parts = torch.rand(2, 9, 3), torch.randint(3, (2, 9))
    batch = {"points": xyz, "label": torch.arange(2), "part": parts}
    assert_close(model.logits(batch), model.head.output(torch.stack([xyz[0] + 1, xyz[1]])))
    assert torch.equal(model.losses(batch), parts.sum(1))


@pytest.mark.parametrize(
    "head, layers",
    [
        (dict(min_width=4), ["category", "fusion", "propagations", "refinements", "hidden"]),
        (
            dict(type="PointwisePartHead", upsampling=(8, 8)),
            ["category", "propagation", "upsampled", "fusion", "hidden"],
        ),
    ],
)
def test_the_fixed_heads_keep_the_names_and_order_that_checkpoints_have(head, layers):
    model = copy.deepcopy(PartSegmenter(SMALL, PARTS | head)).double()
    stems = dict.fromkeys(key.split(".")[0] for key in model.head.state_dict())
    assert list(stems) == [*layers, "output"]
    model(torch.rand(2, 16, 3).double(), label=torch.arange(2)).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_a_backbone_brings_a_layout_that_renames_leaves_and_reshapes():
    source, model = Pictorial(), Classifier(Pictorial(), HEAD)
    nn.init.normal_(source.layers[1].weight)
    weights = {key.replace("layers", "net"): value for key, value in source.state_dict().items()}
    weights["flat"] = weights.pop("mixing").T.flatten()
    weights["net.1.gamma"] = weights.pop("net.1.weight").view(1, 4, 1, 1)
    assert load_published(model, weights, "a.pth").name == "its authors'"
    assert_close(model.backbone.state_dict(), source.state_dict())
    with pytest.raises(InputError, match=r"a.pth: .* 1 misshapen \(flat is \(15,\)"):
        load_published(model, weights | {"flat": torch.ones(15)}, "a.pth")


def test_a_recipe_covers_2d_layers_and_a_norms_epsilon_stays_unless_one_is_given():
    backbone = Pictorial()
    nn.init.zeros_(backbone.layers[1].weight)
    Classifier(backbone, HEAD, init="xavier_normal")
    assert not backbone.layers[0].bias.any() and backbone.layers[1].weight.eq(1).all()
    assert (backbone.layers[1].eps, backbone.last.norm.eps) == (0.01, 0.02)
    Classifier(backbone, HEAD, norm_eps=0.5)
    assert (backbone.layers[1].eps, backbone.last.norm.eps) == (0.5, 0.5)


@pytest.mark.parametrize("task, head", [(Classifier, HEAD), (PartSegmenter, PARTS)])
@pytest.mark.parametrize("stored_under", ["", "module."])
def test_init_cfg_applies_once_quietly_and_inner_parts_win(
    task, head, stored_under, tmp_path, capfd
):
    source = task(SMALL, head)
    weights = source.state_dict(prefix=stored_under)
    torch.save({"meta": {"seed": 0}, "state_dict": weights}, tmp_path / "a.pth")
    backbone = SMALL | dict(init_cfg=pretrained(tmp_path / "a.pth", "backbone."))
    model = task(backbone, head, init_cfg=dict(type="Constant", layer="Linear", val=2))
    model.init_weights()
    assert_close(model.backbone.state_dict(), source.backbone.state_dict())
    assert model.head.output.weight.eq(2).all()
    nn.init.zeros_(model.backbone.stem.weight)
    model.init_weights()
    assert not model.backbone.stem.weight.any()
    assert "backbone.stem" not in capfd.readouterr().out


def test_a_backbone_takes_init_cfg_without_naming_it():
    constant = dict(type="Constant", layer="Conv2d", val=3)
    model = Classifier(dict(type=Pictorial, init_cfg=constant), HEAD)
    model.init_weights()
    assert model.backbone.layers[0].weight.eq(3).all()


def test_a_pretrained_file_that_fits_in_part_warns_and_one_that_does_not_is_refused(tmp_path):
    source = Classifier(SMALL, HEAD)
    torch.save(source.state_dict(), tmp_path / "a.pth")
    model = Classifier(SMALL, HEAD | dict(num_classes=4), init_cfg=pretrained(tmp_path / "a.pth"))
    with pytest.warns(UserWarning, match=r"2 tensors .* head\.output\.weight"):
        model.init_weights()
    assert_close(model.backbone.state_dict(), source.backbone.state_dict())
    for width, prefix in ((8, "backbone"), (4, None), (4, "encoder.")):
        with pytest.raises(InputError, match=r"a\.pth: has no weights"):
            PointNeXt(width=width, init_cfg=pretrained(tmp_path / "a.pth", prefix)).init_weights()


class Wrapped(BaseModule):
    def __init__(self, init_cfg=None):
        super().__init__(init_cfg)
        self.layer = nn.Linear(3, 4)


@pytest.fixture
def wrapping(monkeypatch):
    """Makes the config of an `MMDet3DBackbone`, on a stand-in for mmdet3d."""
    stand_in = types.SimpleNamespace(MODELS=types.SimpleNamespace(module_dict={"A": Wrapped}))
    for name in ("mmdet3d.models.layers", "mmdet3d.registry"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    return lambda **options: dict(type="MMDet3DBackbone", name="A", options=options, out_channels=4)


def test_a_wrapped_modules_pretrained_weights_are_loaded(wrapping, tmp_path):
    weights = Wrapped().state_dict()
    torch.save({"state_dict": weights}, tmp_path / "a.pth")
    model = Classifier(wrapping(init_cfg=pretrained(tmp_path / "a.pth")), HEAD)
    model.init_weights()
    assert_close(model.backbone.wrapped.state_dict(), weights)


@pytest.mark.parametrize("form", ["name", "scoped", "class", "override"])
def test_a_pretrained_file_never_runs_code(form, wrapping, tmp_path, monkeypatch):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Wrapped().state_dict(), "meta": MakesFolder()}, tmp_path / "a.pth")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # the default before torch 2.6
    entry = pretrained(tmp_path / "a.pth")
    init_cfg = {
        "name": entry,
        "scoped": [entry | dict(type="mmengine.Pretrained")],
        "class": entry | dict(type=PretrainedInit),
        "override": dict(type="Constant", val=0, override=entry | dict(name="layer")),
    }[form]
    with pytest.raises(InputError, match=r"could run code|in `override`"):
        Classifier(wrapping(init_cfg=init_cfg), HEAD).init_weights()
    assert not (tmp_path / "ran").exists()
