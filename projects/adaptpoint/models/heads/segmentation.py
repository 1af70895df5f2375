"""Heads that label every point, given the cloud's category."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...batch import Batch
from ...errors import require
from ...ops import full_precision
from ...registry import MODELS
from ..decoders import Decoder
from ..initialization import Initializable
from ..layers import RELU, ContextDense, Encoding, Linear, dense_stack, one_hot
from ..parts import Part, accepted_by, build_part
from .losses import check_classes


@MODELS.register_module()
class PartHead(Initializable):
    """Scores each point's parts: a decoder, then an MLP. Each part is a module or a config.

    Unless the decoder does so, the MLP's first layer appends the cloud's context to each point:
    its pooled features, then its category's.

    Args:
        in_channels: The width of the backbone's pooled features.
        level_channels: The widths of its levels, finest first.
        num_classes: The number of categories.
        num_parts: The number of parts, over all categories.
        decoder: A `Decoder`. By default `LastLevel`.
        category: Maps (B, num_classes) one-hot categories to (B, out_channels) features, and has
            that attribute. By default `CategoryEmbedding`. Its config is given `num_classes`.
        loss: Maps (B, N, num_parts) logits, (B, N) parts and the flag `smoothed` to (B,) losses.
            By default `PartCrossEntropy`.
        widths: Those of the MLP's hidden layers.
        dropout: The rate after each of them.
        slope: Their activations' gain below zero.
        bias: Whether they have biases.
        output_bias: Whether the last linear map has one.
    """

    decoder: Decoder

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        num_classes: int,
        num_parts: int,
        decoder: Part | None = None,
        category: Part | None = None,
        loss: Part | None = None,
        widths: Sequence[int] = (256, 256, 128),
        dropout: Sequence[float] = (0.5, 0.5, 0),
        slope: float = RELU,
        bias: bool = False,
        output_bias: bool = True,
    ) -> None:
        super().__init__()
        check_classes(num_parts)
        require(len(dropout) == len(widths), "give one dropout for each width")
        self.num_classes, self.num_parts = num_classes, num_parts
        self.category = build_part(
            category or {}, type="CategoryEmbedding", num_classes=num_classes
        )
        decoder = decoder or {"type": "LastLevel"}
        sizes = accepted_by(
            decoder,
            in_channels=in_channels,
            level_channels=level_channels,
            category_channels=self.category.out_channels,
        )
        self._attach(build_part(decoder, **sizes))

        channels = [self.decoder.out_channels, *widths]
        if not self.decoder.joins_context:
            require(widths, "this decoder leaves the context to the head, which so needs a width")
            context_channels = in_channels + self.category.out_channels
            self.fusion = ContextDense(channels.pop(0), context_channels, widths[0], slope, bias)
        self.hidden = dense_stack(channels, slope, bias)
        self.dropouts = nn.ModuleList(map(nn.Dropout, dropout))
        self.output = Linear(channels[-1], num_parts, output_bias)
        self.loss = build_part(loss or {}, type="PartCrossEntropy")

    def _attach(self, decoder: Decoder) -> None:
        self.decoder = decoder

    def forward(self, encoding: Encoding, xyz: Tensor, categories: Tensor) -> Tensor:
        """The (B, N, num_parts) logits of (B, N, 3) points, from clouds of (B,) categories."""
        category = self.category(one_hot(categories, self.num_classes).to(self.output.weight))
        features = self.decoder(encoding, xyz, category)
        require(
            features.shape[1] == xyz.shape[1],
            f"the head has features for {features.shape[1]} of {xyz.shape[1]} points: give it an "
            "InterpolationDecoder, or use PointwisePartHead with `upsampling`",
        )
        dropouts = list(self.dropouts)
        if not self.decoder.joins_context:
            context = torch.cat([encoding.pooled, category], -1)
            features = dropouts.pop(0)(self.fusion(features, context))
        for layer, dropout in zip(self.hidden, dropouts, strict=True):
            features = dropout(layer(features))
        return full_precision(self.output(features))

    def losses(self, logits: Tensor, batch: Batch, smoothed: bool = True) -> Tensor:
        """The (B,) losses of (B, N, num_parts) logits against the batch's `part`."""
        return self.loss(logits, batch["part"], smoothed)


class _FixedPartHead(PartHead):
    """A head with a fixed decoder, whose tensors are named as if they were the head's."""

    def _attach(self, decoder: Decoder) -> None:
        object.__setattr__(self, "decoder", decoder)  # no submodule, so no "decoder." in the names
        for name, layer in decoder.named_children():
            self.add_module(name, layer)


@MODELS.register_module()
class PointwisePartHead(_FixedPartHead):
    """A `PartHead` on the backbone's last level, as in DGCNN and Point-MAE.

    Args:
        in_channels, level_channels, num_classes, num_parts, widths, dropout, slope: As there.
        upsampling: The widths of an `InterpolationDecoder`, if that level lacks points.
        bias: Whether the layers, the last one included, have biases.
        smoothing: That of `PartCrossEntropy`.
    """

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        num_classes: int,
        num_parts: int,
        widths: Sequence[int] = (256, 256, 128),
        dropout: Sequence[float] = (0.5, 0.5, 0),
        upsampling: Sequence[int] = (),
        slope: float = RELU,
        bias: bool = False,
        smoothing: float = 0,
    ) -> None:
        check_classes(num_parts, smoothing)
        interpolation = {"type": "InterpolationDecoder", "widths": upsampling, "bias": bias}
        super().__init__(
            in_channels,
            level_channels,
            num_classes,
            num_parts,
            decoder=interpolation if upsampling else None,
            loss={"smoothing": smoothing},
            widths=widths,
            dropout=dropout,
            slope=slope,
            bias=bias,
            output_bias=bias,
        )


@MODELS.register_module()
class DecoderPartHead(_FixedPartHead):
    """A `PartHead` with a `PropagationDecoder` and one hidden layer as wide as its output.

    Args:
        in_channels, level_channels, num_classes, num_parts: As there.
        min_width: No layer of the decoder is narrower.
        dropout: The rate after the hidden layer.
        smoothing: That of `PartCrossEntropy`.
    """

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        num_classes: int,
        num_parts: int,
        min_width: int = 128,
        dropout: float = 0.5,
        smoothing: float = 0,
    ) -> None:
        check_classes(num_parts, smoothing)
        super().__init__(
            in_channels,
            level_channels,
            num_classes,
            num_parts,
            decoder={"type": "PropagationDecoder", "min_width": min_width},
            loss={"smoothing": smoothing},
            widths=[max(level_channels[0], min_width)],
            dropout=[dropout],
        )
