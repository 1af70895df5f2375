"""Scoring any `nn.Module`, with no config or runner."""

from typing import Any

from mmengine.evaluator import Evaluator
from torch import nn

from ..configuration import dataset_config
from ..datasets.subsets import Classes
from ..engine.scoring_loop import build_test_set
from ..evaluation import Measurer, PartIoU, Scoring
from ..evaluation.adaptation import AdaptationConfig
from ..evaluation.adapting import Adapting
from ..evaluation.measuring import convention_of
from ..evaluation.results import Results, write_scoring
from ..io.files import PathLike
from ..models.foreign import ForeignModel, evaluating
from ..pipelines import Steps, name_of_step
from ..registry import METRICS


def score(
    model: nn.Module,
    dataset: str,
    data_root: PathLike | None = None,
    corrupted_root: PathLike | None = None,
    batch_size: int = 32,
    channels_first: bool = False,
    transforms: Steps = (),
    *,
    name: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    adapt: AdaptationConfig | None = None,
    classes: Classes = None,
    **options: Any,
) -> Results:
    """Score a module of your own, by the same path as a run's model.

    Args:
        model: Maps (B, N, 3) clouds to (B, classes) logits, on any device. A part segmenter also
            gets the (B,) categories, and gives (B, N, parts). Of a tuple the first entry counts,
            and of a dict its "logits".
        dataset: The last word of a config's name, such as "modelnet40".
        data_root: The dataset's folder, from which a suite is generated.
        corrupted_root: The folder of a suite to score instead.
        batch_size: Clouds at a time.
        channels_first: Whether the module takes (B, 3, N).
        transforms: Preprocessing. Without any, clouds are fed as they are stored.
        name: Of the model's row in a report; by default its class.
        seed: The one that it was trained with. Results of one name are averaged over seeds.
        out: A folder for `results.json` and `predictions.npz`.
        adapt: A test-time adaptation, such as "bn" or `dict(type="tent", steps=1)`. It has its
            own batch size, and works on a copy of the model.
        classes: The only classes to score, if the model's logits are those of a subset.
        **options: Those of `Scoring`, such as `suite`, `protocol` and `baseline`.
    """
    cfg = dataset_config(dataset)
    given = {"data_root": data_root, "classes": classes}
    given = {key: value for key, value in given.items() if value is not None}
    test_set = build_test_set({**cfg.test_dataloader.dataset, **given})
    evaluator = Evaluator([METRICS.build(cfg.test_evaluator)])
    scoring = Scoring(test_set, None, convention_of(evaluator), corrupted_root, **options)
    segments = isinstance(evaluator.metrics[0], PartIoU)
    task = ForeignModel(model, segments, channels_first, transforms, test_set.metainfo)
    test_time = [name_of_step(step) for step in task.data_preprocessor.test_transforms]
    described = {"config": name or type(model).__name__, "seed": seed, "test_time": test_time}

    measure = Measurer(task.test_step, test_set, evaluator, batch_size)
    if adapt is not None:
        adapting = Adapting(adapt, task, scoring.suite.clean["label"])
        measure = adapting.measurer(lambda adapted: adapted.test_step, test_set, evaluator)
        described = adapting.added_to(described)
    with evaluating(model):
        results, predictions = scoring.run(measure)
    results = described | results
    if out is not None:
        write_scoring(results, predictions, out)
    return results
