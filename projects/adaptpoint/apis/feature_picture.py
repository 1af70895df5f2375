"""`show features`: a classifier's embeddings of the same clouds, clean and corrupted."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from ..datasets.base import CloudDataset, Clouds, select
from ..datasets.suite_kinds import CLEAN, Split, SuiteKind
from ..datasets.suites import GeneratedSuite
from ..errors import NonFiniteError
from ..models import Classifier
from ..visualization.features import Embedded, draw_features

_MOST_IN_A_CLASS, _MOST_ON_THE_MAP, _CLOUDS_AT_ONCE = 25, 1600, 32


class _Some(CloudDataset):
    """Rows of a dataset, so that a suite corrupts no more than those."""

    def __init__(self, source: CloudDataset, rows: Tensor) -> None:
        self.source, self.rows = source, rows
        self.name, self.classes, self.unit_ball = source.name, source.classes, source.unit_ball
        super().__init__("test", source.num_points)

    def load(self) -> Clouds:
        return select(self.source.clouds, self.rows)

    def real_point_counts(self) -> list[int]:
        return torch.tensor(self.source.real_point_counts())[self.rows].tolist()


def feature_picture(
    model: Classifier, dataset: CloudDataset, classes: int, kind: SuiteKind, severity: int
) -> Figure:
    """Some clouds of so many `classes`, which torch's global generator chooses."""
    splits = [CLEAN, *(Split(name, severity) for name in kind.corruptions)]
    order = torch.randperm(len(dataset))
    labels = dataset.clouds["label"][order]
    chosen = list(dict.fromkeys(labels.tolist()))[:classes]
    each = min(_MOST_IN_A_CLASS, max(2, _MOST_ON_THE_MAP // (len(splits) * len(chosen))))
    rows = torch.cat([order[labels == label][:each] for label in chosen])
    suite = GeneratedSuite(_Some(dataset, rows), 0, kind)
    embedded = {str(split): _embedded(model, suite.load(split)) for split in splits}
    return draw_features(embedded, suite.clean["label"], dataset.classes)


@torch.no_grad()
def _embedded(model: Classifier, clouds: Clouds) -> Embedded:
    features, predicted = [], []
    for start in range(0, len(clouds["label"]), _CLOUDS_AT_ONCE):
        some = select(clouds, slice(start, start + _CLOUDS_AT_ONCE))
        for batch in model.data_preprocessor.test_batches(some):
            features.append(model.embed(batch).cpu())
            predicted.append(model.logits(batch).argmax(1).cpu())
    if not all(some.isfinite().all() for some in features):
        raise NonFiniteError("the model's features hold NaN or infinity")
    return Embedded(torch.cat(features), torch.cat(predicted) == clouds["label"])
