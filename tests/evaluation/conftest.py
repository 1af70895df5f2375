import numpy as np
import pytest
import torch
from mmengine.evaluator import Evaluator

from adaptpoint.datasets import CloudDataset
from adaptpoint.datasets.training_set import Identities
from adaptpoint.evaluation import Accuracy, Measurer, Scoring
from adaptpoint.evaluation.results import write_scoring

CLASSES = ["car", "pole", "tree"]


class Numbered(CloudDataset):
    """Cloud n is of class n % 3, and carries n in a fourth channel, through any corruption."""

    name, classes = "street", CLASSES

    def __init__(self, numbers):
        self.numbers = list(numbers)
        super().__init__("test", 16)

    def load(self):
        clouds = [np.random.default_rng(n).normal(size=(16, 3)) for n in self.numbers]
        marks = torch.tensor(self.numbers)
        points = [torch.tensor(np.array(clouds)).float(), marks.view(-1, 1, 1).expand(-1, 16, 1)]
        return {"points": torch.cat(points, 2), "label": marks % 3}

    def identities(self):
        names = [f"{CLASSES[n % 3]}/{n}.ply" for n in self.numbers]
        return Identities(names, super().identities().prints)


@pytest.fixture
def scored(tmp_path):
    """Scores a model that takes the clouds in `wrong` for the next class, into a folder."""

    def score(folder, numbers=range(12), wrong=(), suite="jitter", baseline_folder=None, **facts):
        def answer(number):
            logits = torch.zeros(3)
            logits[(number + 1 if number in wrong else number) % 3] = 1 + number / 20
            return {"logits": logits, "novelty": number / 2, "unknown": torch.tensor(number > 8)}

        def step(batch):
            return [answer(int(number)) for number in batch["points"][:, 0, 3]]

        dataset = Numbered(numbers)
        measure = Measurer(step, dataset, Evaluator([Accuracy()]), 64)
        results, predictions = Scoring(dataset, suite=suite, baseline=baseline_folder).run(measure)
        results = {"config": "model", "seed": 0, "test_time": []} | results | facts
        write_scoring(results, predictions, tmp_path / folder)
        return results

    return score
