"""Turning a classifier's logits into probabilities, and telling clouds of no known class."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..batch import Batch, label_mixture
from ..errors import require
from ..geometry.descriptors import shape_descriptors

PASSING_SHARE = 0.95
_FEWEST_HELD_OUT = 20  # below this, a validation set cannot place a 95th percentile
_NEIGHBORS, _FOLDS, _SHRINKAGE = 2, 10, 0.1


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

    Novelty is the sum of two signs, since each misses cases: the distance in plain descriptors to
    the nearest training clouds, and how far the lead of the first class falls short of the usual.

    Args:
        temperature: Divides the logits.
        whitening: (D, D), into the space where distances between descriptors are taken.
        known: (K, D) whitened descriptors of training clouds.
        usual_lead: The median lead of a known cloud's first logit over its second.
        threshold: The sum of the signs that `PASSING_SHARE` of known clouds stay under.
    """

    temperature: Tensor
    whitening: Tensor
    known: Tensor
    usual_lead: Tensor
    threshold: Tensor

    def __init__(
        self,
        temperature: Tensor,
        whitening: Tensor,
        known: Tensor,
        usual_lead: Tensor,
        threshold: Tensor,
    ) -> None:
        super().__init__()
        self.register_buffer("temperature", temperature, persistent=False)
        self.register_buffer("whitening", whitening, persistent=False)
        self.register_buffer("known", known, persistent=False)
        self.register_buffer("usual_lead", usual_lead, persistent=False)
        self.register_buffer("threshold", threshold, persistent=False)

    def as_data(self) -> dict[str, Tensor]:
        """The arguments that build it again."""
        return {name: values.cpu() for name, values in self.named_buffers()}

    def forward(self, logits: Tensor, points: Tensor) -> Assessment:
        logits = logits.float()
        distance = _distance(_describe(points) @ self.whitening, self.known)
        novelty = (distance + _doubt(logits, self.usual_lead)) / self.threshold
        # The temperature was fitted on known clouds. Beyond them, confidence has to fade.
        temperature = self.temperature * novelty.clamp_min(1).square()
        return Assessment(logits / temperature[:, None], novelty, novelty > 1)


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
    whitening = _whitening(seen.descriptors, seen.labels)
    if sum(len(batch["points"]) for batch in validation) >= _FEWEST_HELD_OUT:
        fresh = held_out = _observe(model, map(model.data_preprocessor, validation))
        distances = _distance(held_out.descriptors @ whitening, seen.descriptors @ whitening)
    else:
        fresh, held_out, distances = _observe(model, augmented), seen, _held_out_distances(seen)

    usual_distance = distances.median().clamp_min(1e-3)
    usual_lead = _lead(held_out.logits).median().clamp_min(1e-3)
    signs = distances / usual_distance + _doubt(held_out.logits, usual_lead)
    # The rank that a new cloud stays under with that probability, as in conformal prediction.
    threshold = signs.quantile(min(PASSING_SHARE * (len(signs) + 1) / len(signs), 1))
    whitening = whitening / usual_distance
    temperature = _temperature(fresh if len(fresh.labels) else seen, len(held_out.labels))
    known = seen.descriptors @ whitening
    return Calibration(temperature, whitening, known, usual_lead, threshold.clamp_min(1))


def _observe(model: Any, batches: Iterable[Batch]) -> _Observed:
    """The clouds that are of one class alone."""
    parts = []
    for batch in batches:
        labels, weights = label_mixture(batch)
        share, place = weights.max(1)
        columns = (
            model.logits(batch).float(),
            _describe(batch["points"]),
            labels.gather(1, place[:, None])[:, 0],
        )
        parts.append([column[share == 1].cpu() for column in columns])
    return _Observed(*map(torch.cat, zip(*parts, strict=True)))


def _describe(points: Tensor) -> Tensor:
    """The shape's descriptors, and the mean of each further channel, such as size or intensity."""
    return torch.cat([shape_descriptors(points[..., :3].contiguous()), points.mean(1)[:, 3:]], 1)


def _whitening(descriptors: Tensor, labels: Tensor) -> Tensor:
    """From the spread within classes, shrunk by more the fewer clouds there are."""
    _, classes, counts = labels.unique(return_inverse=True, return_counts=True)
    sums = descriptors.new_zeros(len(counts), descriptors.shape[1]).index_add(
        0, classes, descriptors
    )
    within = descriptors - (sums / counts[:, None])[classes]
    spread = within.square().mean(0).sqrt() + 0.1 * descriptors.std(0, correction=0) + 1e-3
    count, width = within.shape
    correlation = (within / spread).T @ (within / spread) / count
    shrunk = correlation.lerp(torch.eye(width), min(max(_SHRINKAGE, width / count), 1))
    return torch.linalg.cholesky(shrunk.double().inverse()).float() / spread[:, None]


def _held_out_distances(seen: _Observed) -> Tensor:
    """Each training cloud's distance, by a whitening and to neighbours that leave it out."""
    distances = torch.ones(len(seen.labels))
    folds = seen.labels.argsort(stable=True).argsort() % _FOLDS
    for fold in folds.unique() if len(folds) > 1 else ():
        rest = folds != fold
        whitened = seen.descriptors @ _whitening(seen.descriptors[rest], seen.labels[rest])
        distances[~rest] = _distance(whitened[~rest], whitened[rest])
    return distances


def _distance(queries: Tensor, known: Tensor) -> Tensor:
    squared = (queries[:, None] - known).square().sum(2)
    return squared.topk(min(_NEIGHBORS, int(known.shape[0])), largest=False).values.sqrt().mean(1)


def _lead(logits: Tensor) -> Tensor:
    leading = logits.topk(min(2, int(logits.shape[1]))).values
    return leading[:, 0] - leading[:, -1]


def _doubt(logits: Tensor, usual_lead: Tensor) -> Tensor:
    """0 at the usual lead or more, and 2 at a tie."""
    return 2 * (1 - _lead(logits) / usual_lead).clamp_min(0)


def _temperature(fresh: _Observed, evidence: int) -> Tensor:
    """The most likely one. By Laplace's rule, no mistake in n clouds is no proof of certainty."""
    candidates = torch.logspace(-1.5, 1.5, 121)
    doubt = 1 / (evidence + 2)
    losses = [
        nn.functional.cross_entropy(fresh.logits / candidate, fresh.labels, label_smoothing=doubt)
        for candidate in candidates
    ]
    return candidates[torch.stack(losses).argmin()].clone()
