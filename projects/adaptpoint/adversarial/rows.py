"""The rows of `attacks.json`: one model, behind one defence, on one folder of attacked clouds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.evaluator import Evaluator
from torch import Tensor

from ..errors import require
from ..evaluation import Accuracy, Measurer
from ..evaluation.diagnosis import wilson_interval
from ..evaluation.measuring import Measurement
from ..pipelines import name_of_step
from .attacks import ATTACKS
from .campaign import Campaign, Defender, read_mark, source_of
from .victims import behind


class Defense(NamedTuple):
    name: str
    steps: Sequence[Any]

    def before(self, model: Any) -> list[Any]:
        """Its steps, and then the model's own defences."""
        return [*self.steps, *model.data_preprocessor.defenses]


class RowScorer:
    """Scores the files of the `attacks` that have these names, on a `campaign`'s clouds."""

    def __init__(self, campaign: Campaign, attacks: Sequence[str]) -> None:
        self.campaign, self.attacks = campaign, attacks
        self._clean: dict[tuple[str, str], float] = {}  # a defence can be slow

    def row(self, defender: Defender, defense: Defense, folder: Path) -> dict[str, Any]:
        paths = {name: folder / f"{name}.h5" for name in self.attacks}
        attacked = {name: self.campaign.read(path) for name, path in paths.items()}
        marks = {name: read_mark(path) for name, path in paths.items()}
        source = marks[self.attacks[0]]
        require(
            len({(mark["digest"], *mark["sees"]) for mark in marks.values()}) == 1,
            f"{folder}: mixes attacks on several models or defences",
        )
        if (pair := (defender.digest, defense.name)) not in self._clean:
            self._clean[pair] = self._measured(
                defender, defense, self.campaign.clean["points"]
            ).score
        is_white_box = source["digest"] == defender.digest and not source["sees"]
        return {
            "model": f"{defender.name} ({defender.digest})",
            "threat": "white-box" if is_white_box else "transfer",
            "source": source_of(source),
            "defense": defense.name,
            "defense_steps": list(map(name_of_step, defense.steps)),
            "clean": self._clean[pair],
            "attacks": {
                name: self._cell(defender, defense, name, xyz) | {"settings": marks[name]["attack"]}
                for name, xyz in attacked.items()
            },
        }

    def _cell(self, defender: Defender, defense: Defense, name: str, xyz: Tensor) -> dict[str, Any]:
        attack, clean = ATTACKS[name], self.campaign.clean["points"]
        center, radius = self.campaign.frame(clean)
        measured = self._measured(defender, defense, xyz)
        hits = measured.per_cloud["predicted"] == self.campaign.targets.numpy()
        distances = attack.distance((xyz - center) / radius, (clean - center) / radius)
        return {
            "accuracy": measured.score,
            "accuracy_interval": list(wilson_interval(round(measured.score * len(xyz)), len(xyz))),
            "target_hits": float(hits.mean()) if attack.is_targeted else None,
            "distance": distances.mean().item(),
        }

    def _measured(self, defender: Defender, defense: Defense, xyz: Tensor) -> Measurement:
        model, campaign = defender.model, self.campaign
        measure = Measurer(
            model.test_step, campaign.dataset, Evaluator([Accuracy()]), campaign.batch_size
        )
        with behind(model, defense.before(model)):
            return measure({"points": xyz, "label": campaign.clean["label"]})
