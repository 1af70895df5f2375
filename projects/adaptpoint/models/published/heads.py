"""The heads that several published networks share."""

from .rules import Rule, dense, each, numbered, pair, twice_named

HIDDEN = each("head.hidden", 2)
DGCNN_HEAD = [*numbered("linear", HIDDEN, first_norm=6), Rule("linear3", "head.output")]
OPENPOINTS_HEAD = [
    *pair(r"prediction\.head\.0", HIDDEN[0]),
    *pair(r"prediction\.head\.2", HIDDEN[1]),
    Rule(r"prediction\.head\.4\.0", "head.output"),
]
MODELNET_C_HEAD = [
    *dense(r"model\.FC_layer\.0\.fc", r"model\.FC_layer\.0\.bn\.bn", HIDDEN[0]),
    *dense(r"model\.FC_layer\.2\.fc", r"model\.FC_layer\.2\.bn\.bn", HIDDEN[1]),
    Rule(r"model\.FC_layer\.4\.fc", "head.output"),
]
# The segmenters after Xu Yan's PointNet++.
PROPAGATION_HEAD = [*dense("conv1", "bn1", HIDDEN[0]), Rule("conv2", "head.output")]


def context_head(first: int) -> list[Rule]:
    """DGCNN's part head as PAConv and GDANet have it: three pairs from `conv{first}` on."""
    return [
        *twice_named("c", "head.category"),
        *twice_named(first, "head.fusion"),
        *twice_named(first + 1, HIDDEN[0]),
        *twice_named(first + 2, HIDDEN[1]),
        Rule(f"conv{first + 3}", "head.output"),
    ]
