"""How published checkpoints name their tensors.

A rule maps a module's published name, as a regular expression, to ours. Where the published
code holds a linear map and its norm as `.0` and `.1`, one rule covers both. `{n}` stands for the
rule's n-th group.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch import Tensor


class Rule(NamedTuple):
    pattern: str
    target: str | None  # None: the published model never uses it
    reorder: Callable[[Tensor], Tensor] | None = None  # of a linear map's input columns


class Layout(NamedTuple):
    name: str
    rules: list[Rule]
    backbone_only: bool = False


def _first_columns_last(count: int | None = None) -> Callable[[Tensor], Tensor]:
    """By default, half of them."""
    return lambda weight: weight.roll(-(count or weight.shape[1] // 2), 1)


def _dense(
    linear: str, norms: str, target: str, reorder: Callable[[Tensor], Tensor] | None = None
) -> list[Rule]:
    return [Rule(linear, f"{target}.linear", reorder), Rule(norms, f"{target}.norm")]


def _pair(stem: str, target: str, reorder: Callable[[Tensor], Tensor] | None = None) -> list[Rule]:
    return _dense(rf"{stem}\.0", rf"{stem}\.1", target, reorder)


def _twice_named(targets: dict[int, str], prefix: str = "") -> list[Rule]:
    """`conv{n}` pairs whose norm is stored again as `bn{n}`."""
    return _joined(
        _dense(rf"{prefix}conv{n}\.0", rf"{prefix}(?:conv{n}\.1|bn{n})", target)
        for n, target in targets.items()
    )


def _numbered(prefix: str, kind: str, targets: Iterable[str], first_norm: int = 1) -> list[Rule]:
    """`{kind}1`, `{kind}2`, … with norms from `bn{first_norm}` on."""
    return _joined(
        _dense(rf"{prefix}{kind}{n + 1}", rf"{prefix}bn{n + first_norm}", target)
        for n, target in enumerate(targets)
    )


def _joined(groups: Iterable[list[Rule]]) -> list[Rule]:
    return [rule for group in groups for rule in group]


def _each(stem: str, count: int) -> list[str]:
    return [f"{stem}.{n}" for n in range(count)]


_HIDDEN = _each("head.hidden", 2)
_OPENPOINTS_HEAD = [
    *_pair(r"prediction\.head\.0", _HIDDEN[0]),
    *_pair(r"prediction\.head\.2", _HIDDEN[1]),
    Rule(r"prediction\.head\.4\.0", "head.output"),
]
_DGCNN_HEAD = [*_numbered("", "linear", _HIDDEN, 6), Rule("linear3", "head.output")]


def _t_nets(prefix: str) -> list[Rule]:
    rules = []
    for theirs, ours in (
        ("stn", "backbone.input_alignment"),
        ("fstn", "backbone.feature_alignment"),
    ):
        rules += _numbered(rf"{prefix}{theirs}\.", "conv", _each(f"{ours}.points", 3))
        rules += _numbered(rf"{prefix}{theirs}\.", "fc", _each(f"{ours}.hidden", 2), 4)
        rules.append(Rule(rf"{prefix}{theirs}\.fc3", f"{ours}.output"))
    return rules


def _sharp_gentle(number: int, target: str) -> list[Rule]:
    rules = []
    for side in ("sharp", "gentle"):
        stem = rf"SGCAM_{number}{side[0]}\."
        rules += _pair(f"{stem}W", f"{target}.{side}.output")
        names = {"theta": "query", "phi": "key", "g": "value"}
        rules += [Rule(stem + theirs, f"{target}.{side}.{ours}") for theirs, ours in names.items()]
    return rules


def _attention_trunk() -> list[Rule]:
    rules = [*_numbered(r"pt_last\.", "conv", _each("backbone.trunk.entry", 2)), *_DGCNN_HEAD]
    for n, layer in enumerate(_each("backbone.trunk.layers", 4), 1):
        stem = rf"pt_last\.sa{n}\."
        rules += [
            Rule(f"{stem}[qk]_conv", f"{layer}.query"),
            Rule(f"{stem}v_conv", f"{layer}.value"),
        ]
        rules += _dense(f"{stem}trans_conv", f"{stem}after_norm", f"{layer}.offset")
    return rules + _pair("conv_fuse", "backbone.trunk.fusion")


def _pointnext() -> list[Rule]:
    rules = [Rule(r"encoder\.encoder\.0\.0\.convs\.0\.0", "backbone.stem"), *_OPENPOINTS_HEAD]
    for stage in range(4):
        stem = rf"encoder\.encoder\.{stage + 1}\.0\."
        rules += _pair(stem + r"convs\.(\d)", f"backbone.stages.{stage}.layers.{{0}}")
        rules.append(Rule(stem + r"skipconv\.0", f"backbone.shortcuts.{stage}"))
    return rules + _pair(r"encoder\.encoder\.5\.0\.convs\.(\d)", "backbone.summary.{0}")


def _point_mae(prefix: str) -> list[Rule]:
    token, block = rf"{prefix}encoder\.", rf"{prefix}blocks\.blocks\.(\d+)\."
    inner = {"norm1": "attention_norm", "norm2": "mlp_norm", r"attn\.qkv": "qkv"}
    inner |= {r"attn\.proj": "projection", r"mlp\.fc1": "mlp.0", r"mlp\.fc2": "mlp.2"}
    return [
        *_pair(f"{token}first_conv", "backbone.embedding.points.0"),
        Rule(rf"{token}first_conv\.3", "backbone.embedding.points.1"),
        *_pair(f"{token}second_conv", "backbone.embedding.in_context", _first_columns_last()),
        Rule(rf"{token}second_conv\.3", "backbone.embedding.output"),
        Rule(rf"{prefix}pos_embed\.(\d)", "backbone.position.{0}"),
        *(Rule(block + theirs, f"backbone.blocks.{{0}}.{ours}") for theirs, ours in inner.items()),
        Rule(f"{prefix}norm", "backbone.norm"),
    ]


_SSG = r"encoder\.SA_modules\.{}\.local_aggregations\.0\.SA_CONFIG_operator\.convs\.(\d)"
_MSG = r"model\.SA_modules\.([01])\.mlps\.(\d)\.layer(\d)\."
_MSG_TOP = r"model\.SA_modules\.2\.mlps\.0\.layer(\d)\."
_STAGES = [f"backbone.stages.{n}.layers.0" for n in range(4)]

# For each backbone, the layouts in which it has been published.
LAYOUTS: dict[str, list[Layout]] = {
    "PointNeXt": [Layout("OpenPoints", _pointnext())],
    "PointNet": [
        Layout(
            "ModelNet-C",
            [
                *_t_nets(r"model\.feat\."),
                *_numbered(
                    r"model\.feat\.", "conv", ["backbone.early.0", *_each("backbone.late", 2)]
                ),
                *_numbered(r"model\.", "fc", _HIDDEN),
                Rule(r"model\.fc3", "head.output"),
            ],
        ),
        Layout(
            "OpenPoints",
            [
                *_t_nets(r"encoder\."),
                *_dense(r"encoder\.conv0_1", r"encoder\.bn0_1", "backbone.early.0"),
                *_dense(r"encoder\.conv0_2", r"encoder\.bn0_2", "backbone.early.1"),
                *_numbered(r"encoder\.", "conv", _each("backbone.late", 3)),
                *_OPENPOINTS_HEAD,
            ],
        ),
    ],
    "PointNet2": [
        Layout(
            "ModelNet-C",
            [
                *_dense(
                    f"{_MSG}conv", rf"{_MSG}normlayer\.bn", "backbone.stages.{0}.{1}.layers.{2}"
                ),
                *_dense(f"{_MSG_TOP}conv", rf"{_MSG_TOP}normlayer\.bn", "backbone.summary.{0}"),
                *_dense(r"model\.FC_layer\.0\.fc", r"model\.FC_layer\.0\.bn\.bn", _HIDDEN[0]),
                *_dense(r"model\.FC_layer\.2\.fc", r"model\.FC_layer\.2\.bn\.bn", _HIDDEN[1]),
                Rule(r"model\.FC_layer\.4\.fc", "head.output"),
            ],
        ),
        Layout(
            "OpenPoints",
            [
                *_pair(_SSG.format("([01])"), "backbone.stages.{0}.0.layers.{1}"),
                *_pair(_SSG.format(2), "backbone.summary.{0}"),
                *_OPENPOINTS_HEAD,
            ],
        ),
    ],
    "DGCNN": [
        Layout(
            "DGCNN and ModelNet-C",
            [
                rule._replace(pattern=rf"(?:model\.)?{rule.pattern}")
                for rule in _twice_named(dict(enumerate([*_STAGES, "backbone.embedding"], 1)))
                + _DGCNN_HEAD
            ],
        ),
        Layout(
            "OpenPoints",
            [
                *_pair(r"encoder\.head\.gconv\.nn", _STAGES[0], _first_columns_last()),
                *_joined(
                    _pair(rf"encoder\.backbone\.{n}\.gconv\.nn", stage, _first_columns_last())
                    for n, stage in enumerate(_STAGES[1:])
                ),
                *_pair(r"encoder\.fusion_block", "backbone.embedding"),
                *_OPENPOINTS_HEAD,
            ],
        ),
        Layout(
            "part segmentation",
            [
                *_twice_named(
                    dict(enumerate(_each("backbone.alignment_edges.layers", 2), 1)),
                    r"transform_net\.",
                ),
                *_pair(r"transform_net\.conv3", "backbone.alignment.points.0"),
                *_numbered(r"transform_net\.", "linear", _each("backbone.alignment.hidden", 2), 3),
                Rule(r"transform_net\.transform", "backbone.alignment.output"),
                *_twice_named(
                    {n + 1: f"backbone.stages.{n // 2}.layers.{n % 2}" for n in range(5)}
                ),
                *_twice_named(
                    {6: "backbone.embedding", 7: "head.category", 9: _HIDDEN[0], 10: _HIDDEN[1]}
                ),
                *_dense(
                    r"conv8\.0", r"conv8\.1|bn8", "head.fusion", _first_columns_last(1024 + 64)
                ),
                Rule("conv11", "head.output"),
            ],
        ),
    ],
    "RPC": [
        Layout(
            "ModelNet-C",
            [
                *_twice_named({1: "backbone.local.layers.0", 11: "backbone.local.layers.1"}),
                Rule("bn12", None),
                *_sharp_gentle(1, "backbone.frequency"),
                *_attention_trunk(),
            ],
        )
    ],
    "PCT": [
        Layout(
            "ModelNet-C",
            [
                *_numbered("", "conv", _each("backbone.stem", 2)),
                *_numbered(
                    r"gather_local_(\d)\.", "conv", _each("backbone.reductions.{0}.layers", 2)
                ),
                *_attention_trunk(),
            ],
        )
    ],
    "GDANet": [
        Layout(
            "GDANet",
            [
                *_twice_named({n + 1: f"backbone.local.{n}.layers.0" for n in range(3)}),
                *_twice_named({10 * n + 11: f"backbone.local.{n}.layers.1" for n in range(3)}),
                *_twice_named({10 * n + 12: f"backbone.mixing.{n}" for n in range(3)}),
                *_twice_named({4: "backbone.embedding"}),
                *_sharp_gentle(1, "backbone.frequency.0"),
                *_sharp_gentle(2, "backbone.frequency.1"),
                *_DGCNN_HEAD,
            ],
        )
    ],
    "PointMAE": [
        Layout(
            "part segmentation",
            [
                *_point_mae(""),
                *_pair("label_conv", "head.category"),
                *_dense(
                    r"propagation_0\.mlp_convs\.0", r"propagation_0\.mlp_bns\.0", "head.propagation"
                ),
                *_dense(
                    r"propagation_0\.mlp_convs\.1", r"propagation_0\.mlp_bns\.1", "head.upsampled.0"
                ),
                *_dense("convs1", "bns1", "head.fusion"),
                *_dense("convs2", "bns2", _HIDDEN[0]),
                Rule("convs3", "head.output"),
            ],
        ),
        Layout(
            "pretrained encoder",
            [
                *_point_mae(r"MAE_encoder\."),
                Rule(r"(?:MAE_decoder|decoder_pos_embed|increase_dim)\b.*|", None),
            ],
            backbone_only=True,
        ),
    ],
}
