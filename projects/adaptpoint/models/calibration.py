"""Turning a classifier's logits into probabilities, and telling clouds of no known class."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..batch import Batch, label_mixture
from ..errors import require
from ..geometry.frames import normalize
from .novelty import describe, distances, fit_groups, formless_clouds, held_out_distances

PASSING_SHARE = 0.95
_FEWEST_HELD_OUT = 20  # below this, a validation set cannot place a 95th percentile
_FORMLESS_EXAMPLES = 48
_SHAPE = slice(12)  # the descriptors that come from coordinates alone


class Assessment(NamedTuple):
    """A classifier's answer for a batch. The last two are None if it was never calibrated.

    Attributes:
        logits: (B, classes), whose softmax is the probabilities.
        novelty: (B,). Higher is less like the training clouds.
        unknown: (B,) bool, where `novelty` exceeds 1.
    """

    logits: Tensor
    novelty: Tensor | None = None
    unknown: Tensor | None = None


class Calibration(nn.Module):
    """What `calibrate` measures. It adds nothing to a model's state dict.

    Novelty sums two signs, since each misses cases: the distance in plain descriptors to the
    nearest training cloud, and how far the first class's lead falls short of the usual. It is also
    above 1 wherever a cloud is close to noise or to bare ground, or far outside the training range
    of any one descriptor.

    Args:
        measured: A tensor for each attribute.

    Attributes:
        temperature: Divides the logits.
        whitening: With `examples`, `fit_groups` of the classes, in units of the usual distance.
        formless_whitening: With `formless_examples`, the same of the kinds of formless cloud.
        formless_reach: For each kind, the distance within which a cloud is one of it.
        middle: With `extent`, the (D,) centre and half-width of the range of descriptors.
        usual_lead: The median lead of a known cloud's first logit over its second.
        threshold: The sum of the signs that `PASSING_SHARE` of known clouds stay under.
    """

    temperature: Tensor
    whitening: Tensor
    examples: Tensor
    formless_whitening: Tensor
    formless_examples: Tensor
    formless_reach: Tensor
    middle: Tensor
    extent: Tensor
    usual_lead: Tensor
    threshold: Tensor

    def __init__(self, **measured: Tensor) -> None:
        super().__init__()
        for name, values in measured.items():
            self.register_buffer(name, values, persistent=False)

    def as_data(self) -> dict[str, Tensor]:
        """The arguments that build it again."""
        return {name: values.cpu() for name, values in self.named_buffers()}

    def forward(self, logits: Tensor, points: Tensor) -> Assessment:
        logits, descriptors = logits.float(), describe(points)
        distance = distances(descriptors, self.whitening, self.examples).amin(1)
        novelty = (distance + _doubt(logits, self.usual_lead)) / self.threshold
        formless = distances(
            descriptors[:, _SHAPE], self.formless_whitening, self.formless_examples
        )
        closeness = self.formless_reach / (formless + 1e-3)
        excess = (descriptors - self.middle).abs() / self.extent
        alarm = torch.cat([closeness, excess], 1).amax(1)
        novelty = torch.where(alarm > 1, novelty.maximum(alarm), novelty)
        return Assessment(logits / self.temperature_at(novelty)[:, None], novelty, novelty > 1)

    def temperature_at(self, novelty: Tensor) -> Tensor:
        """It was fitted on known clouds. Beyond them, confidence has to fade."""
        return self.temperature * novelty.clamp_min(1).square()


def restore_calibration(model: Any, meta: dict[str, Any], origin: object) -> None:
    """Give a model the calibration in a checkpoint's `meta`, or take its own if there is none."""
    if not hasattr(model, "calibration"):
        return
    stored = meta.get("calibration")
    require(
        stored is None
        or (
            isinstance(stored, dict)
            and stored.keys() == Calibration.__annotations__.keys()
            and all(isinstance(values, Tensor) for values in stored.values())
        ),
        f"{origin}: its calibration is damaged",
    )
    device = next(model.parameters()).device
    model.calibration = None if stored is None else Calibration(**stored).to(device)


class _Observed(NamedTuple):
    logits: Tensor
    descriptors: Tensor
    labels: Tensor


@torch.no_grad()
def calibrate(
    model: Any, training: Sequence[Batch], augmented: Iterable[Batch], validation: Sequence[Batch]
) -> Calibration:
    """Measure a classifier's calibration, without any test cloud.

    Args:
        model: A `Classifier` in evaluation mode.
        training: Batches of distinct training clouds, as the dataset gives them.
        augmented: Fresh training batches, as the network gets them. The model has not seen these
            very clouds, so they stand in for a validation set that is missing or tiny.
        validation: Batches as the dataset gives them, or none.
    """
    seen = _observe(model, map(model.data_preprocessor, training))
    whitening, examples = fit_groups(seen.descriptors, seen.labels)
    if sum(len(batch["points"]) for batch in validation) >= _FEWEST_HELD_OUT:
        fresh = held_out = _observe(model, map(model.data_preprocessor, validation))
        least = distances(held_out.descriptors, whitening, examples).amin(1)
    else:
        fresh, held_out = _observe(model, augmented), seen
        fresh = fresh if len(fresh.labels) else seen  # every cloud may be a mixture
        least = held_out_distances(seen.descriptors, seen.labels)

    usual_distance = least.median().clamp_min(1e-3)
    usual_lead = _lead(held_out.logits).median().clamp_min(1e-3)
    doubts = _doubt(fresh.logits, usual_lead)  # a model hardly doubts what it has trained on
    signs = least / usual_distance + doubts[torch.arange(len(least)) % len(doubts)]
    # The rank that a new cloud stays under with that probability, as in conformal prediction.
    threshold = signs.quantile(min(PASSING_SHARE * (len(signs) + 1) / len(signs), 1))
    low, high = seen.descriptors.aminmax(dim=0)
    return Calibration(
        middle=(low + high) / 2,
        extent=(high - low) * _margin(len(seen.labels)) + 1e-3,
        temperature=_temperature(fresh, len(held_out.labels)),
        whitening=whitening / usual_distance,
        examples=examples / usual_distance,
        usual_lead=usual_lead,
        threshold=threshold.clamp_min(1) * _margin(len(signs)),
        **_formless(model, training[0]["points"][:1], seen.descriptors[:, _SHAPE]),
    )


def _formless(model: Any, like: Tensor, known: Tensor) -> dict[str, Tensor]:
    """A kind reaches as far as its own clouds scatter, but stops short of the known ones."""
    whitenings, examples, reaches = [], [], []
    for xyz in formless_clouds(_FORMLESS_EXAMPLES, like.shape[1]):
        points = torch.cat([normalize(xyz), like[..., 3:].expand(len(xyz), -1, -1)], 2)
        descriptors = describe(model.data_preprocessor({"points": points})["points"])
        descriptors, labels = descriptors[:, _SHAPE].cpu(), torch.zeros(len(xyz))
        group = fit_groups(descriptors, labels)
        own, nearest_known = held_out_distances(descriptors, labels), distances(known, *group)
        whitenings.append(group[0])
        examples.append(group[1])
        reaches.append(
            torch.minimum(1.5 * own.max(), nearest_known.quantile(0.01) / _margin(len(known)))
        )
    return {
        "formless_whitening": torch.cat(whitenings),
        "formless_examples": torch.cat(examples),
        "formless_reach": torch.stack(reaches),
    }


def _margin(clouds: int) -> float:
    """Few clouds understate how far their kind scatters."""
    return 1 + 6 / clouds


def _observe(model: Any, batches: Iterable[Batch]) -> _Observed:
    """The clouds that are of one class alone."""
    parts = []
    for batch in batches:
        labels, weights = label_mixture(batch)
        share, place = weights.max(1)
        columns = (
            model.logits(batch).float(),
            describe(batch["points"]),
            labels.gather(1, place[:, None])[:, 0],
        )
        parts.append([column[share == 1].cpu() for column in columns])
    return _Observed(*map(torch.cat, zip(*parts, strict=True)))


def _lead(logits: Tensor) -> Tensor:
    leading = logits.topk(min(2, int(logits.shape[1]))).values
    return leading[:, 0] - leading[:, -1]


def _doubt(logits: Tensor, usual_lead: Tensor) -> Tensor:
    """0 at the usual lead or more, and a half at a tie."""
    return 0.5 * (1 - _lead(logits) / usual_lead).clamp_min(0)


def _temperature(fresh: _Observed, evidence: int) -> Tensor:
    """The most likely one. By Laplace's rule, no mistake in n clouds is no proof of certainty."""
    candidates = torch.logspace(-1.5, 1.5, 121)
    doubt = 1 / (evidence + 2)
    losses = [
        nn.functional.cross_entropy(fresh.logits / candidate, fresh.labels, label_smoothing=doubt)
        for candidate in candidates
    ]
    return candidates[torch.stack(losses).argmin()].clone()
