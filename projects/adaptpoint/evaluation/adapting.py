"""Scoring a model that adapts: what it may see, in which order, and when it starts afresh."""

import copy
import inspect
import json
from collections.abc import Callable
from typing import Any

import torch
from mmengine.dist import get_world_size
from mmengine.evaluator import Evaluator
from torch import Tensor

from ..batch import CLOUD_LABELS, POINT_LABELS, Batch
from ..configuration.settings import plain, spelled
from ..datasets.base import CloudDataset, Clouds, select
from ..errors import InputError, require
from ..geometry.draws import fixed_permutation
from ..models import CloudPreprocessor, TaskModel
from ..registry import ADAPTATIONS
from .adaptation import Adaptation, AdaptationConfig
from .measuring import Measurement, Measurer, Step
from .results import Results

StepOf = Callable[[TaskModel], Step]  # gives a model's `test_step`, with whatever goes around it


class Adapting:
    """A model under a test-time adaptation. Creating one checks that the two fit.

    Args:
        config: The adaptation's name, or a dict of its options with that as `type`.
        model: Is never changed.
        labels: The (n,) classes of the test clouds. If they are stored class by class, the clouds
            are fed in a fixed random order: a batch of one class has misleading statistics.
    """

    def __init__(self, config: AdaptationConfig, model: TaskModel, labels: Tensor) -> None:
        require(
            get_world_size() == 1,
            "test-time adaptation goes through a split in order, so it needs a single process: "
            "score the checkpoint with `adaptpoint test`, without a launcher",
        )
        require(
            not getattr(model.data_preprocessor, "defenses", ()),
            "a defence feeds one cloud at a time, so it cannot go with test-time adaptation",
        )
        self.options = {"type": config} if isinstance(config, str) else dict(config)
        self.name, self.model = self.options.pop("type", None), model
        known = ADAPTATIONS.module_dict
        require(
            self.name in known, f"{self.name!r} is no test-time adaptation ({', '.join(known)})"
        )
        self.kind = known[self.name]
        try:
            self.adaptation: Adaptation = self.kind(**self.options)
        except TypeError as error:
            raise InputError(f"the adaptation {self.name!r}: {error}") from error
        self.adaptation.start(self._copy())
        self.order = fixed_permutation(len(labels), 0) if _is_grouped(labels) else None

    def added_to(self, described: Results) -> Results:
        """What a results file says of a model, with the adaptation, which so names its row."""
        parameters = inspect.signature(self.kind).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        chosen = sorted(self.options.items())
        remarks = [f"{key}={spelled(v)}" for key, v in chosen if v != defaults.get(key)]
        remarks += ["shuffled"] if self.order is not None else []
        label = f"{self.kind.__name__} adaptation" + (f" ({', '.join(remarks)})" if remarks else "")
        settings = {
            "type": self.name,
            **defaults,
            **self.options,
            "shuffled": self.order is not None,
        }
        return described | {
            "test_time": [*described["test_time"], label],
            "adaptation": json.loads(json.dumps(plain(settings), default=str)),
        }

    def measurer(self, step_of: StepOf, dataset: CloudDataset, evaluator: Evaluator) -> Measurer:
        """One that starts from the trained model for every set of clouds."""
        return _AdaptingMeasurer(self, step_of, dataset, evaluator)

    def fresh_step(self, step_of: StepOf) -> Step:
        """Adapts a new copy of the model to each batch in turn, and then predicts that batch."""
        model, adaptation = self._copy(), self.kind(**self.options)
        adaptation.start(model)
        predict = step_of(model)
        hidden = {*CLOUD_LABELS, *POINT_LABELS} - ({"label"} if model.segments else set())

        preprocess = model.data_preprocessor
        pass_on = CloudPreprocessor().to(preprocess.device)

        def step(data: Batch) -> Any:
            batch = {key: values for key, values in preprocess(data).items() if key != "crop"}
            with torch.enable_grad():
                adaptation.adapt(model, {k: v for k, v in batch.items() if k not in hidden})
            model.eval().data_preprocessor = pass_on  # the very clouds that it adapted to
            predictions = predict(batch)
            model.data_preprocessor = preprocess
            return predictions

        return step

    def _copy(self) -> TaskModel:
        return copy.deepcopy(self.model).eval().requires_grad_(False)


class _AdaptingMeasurer(Measurer):
    def __init__(
        self, adapting: Adapting, step_of: StepOf, dataset: CloudDataset, evaluator: Evaluator
    ) -> None:
        super().__init__(
            step_of(adapting.model), dataset, evaluator, adapting.adaptation.batch_size
        )
        self.adapting, self.step_of = adapting, step_of

    def __call__(self, clouds: Clouds, crop: int | None = None) -> Measurement:
        order = self.adapting.order
        devices = {p.device for p in self.adapting.model.parameters() if p.is_cuda}
        with torch.random.fork_rng(list(devices)):
            torch.manual_seed(0)  # so that no split's dropout depends on the splits before it
            self.step = self.adapting.fresh_step(self.step_of)
            measured = super().__call__(clouds if order is None else select(clouds, order), crop)
        if order is None:
            return measured
        back = order.argsort().numpy()
        return measured._replace(per_cloud={k: v[back] for k, v in measured.per_cloud.items()})


def _is_grouped(labels: Tensor) -> bool:
    """Whether the class changes from one cloud to the next far more rarely than by chance."""
    by_chance = 1 - (labels.bincount() / len(labels)).square().sum()
    return bool((labels[1:] != labels[:-1]).float().mean() < 0.75 * by_chance)
