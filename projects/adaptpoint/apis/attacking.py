"""The attack-by-defence table."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.evaluator import Evaluator
from torch import Tensor

from ..adversarial import ATTACKS
from ..adversarial.campaign import FORMAT_VERSION, Campaign, Defender, read_mark
from ..catalog import checkpoint_path
from ..configuration.settings import spelled
from ..datasets import CloudDataset
from ..engine.devices import default_device, steady_threads
from ..engine.restoring import Restored
from ..engine.work_folder import locked
from ..errors import require
from ..evaluation import Accuracy, Measurer, write_results
from ..evaluation.measuring import Measurement
from ..io.files import PathLike, existing_folder
from ..pipelines import name_of_step
from ..transforms import SOR, SRS
from .config import load_config

DEFENSES = {"none": [], "srs": [SRS()], "sor": [SOR()]}


def attack(
    cfg: Config | None,
    checkpoints: Sequence[PathLike],
    attacks: Sequence[str] = tuple(ATTACKS),
    defenses: Sequence[str] = tuple(DEFENSES),
    transfer_from: PathLike | None = None,
    samples: int | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    batch_size: int = 32,
) -> dict[str, Any]:
    """Attack the first checkpoint's test set, and score every checkpoint under every defence.

    Each checkpoint is attacked white-box, and the later ones also get the first one's clouds. The
    attacker never sees the defence.

    Args:
        cfg: From `load_config`, for the work folder and any changes; or None.
        checkpoints: Classifiers with the same classes.
        attacks: Names in `ATTACKS`.
        defenses: Names in `DEFENSES`.
        transfer_from: A checkpoint, or a folder of attacked clouds, whose clouds they all get
            instead.
        samples: How many test clouds to attack; by default all.
        rounds, steps: The budget of the attacks that have one; by default their own.
        seed: Chooses the clouds and their targets.
        batch_size: Clouds at a time.

    Returns:
        What `attacks.json` in the work folder then holds.
    """
    for kind, names, known in (("attack", attacks, ATTACKS), ("defense", defenses, DEFENSES)):
        require(set(names) <= set(known), f"each {kind} must be one of {', '.join(known)}")
    given = [value for value in (samples, rounds, steps, batch_size) if value is not None]
    require(
        min(given) > 0 and seed >= 0, "samples, rounds, steps and the batch size must be positive"
    )
    cfg = load_config(None) if cfg is None else cfg
    restored = [Restored(cfg, checkpoint_path(path)) for path in checkpoints]
    dataset, work_dir = restored[0].test_set(), restored[0].cfg.work_dir
    defenders = [_defender(model, dataset) for model in restored]
    for model in restored:
        _check_fair(model, restored[0], dataset)
    campaign = Campaign(dataset, samples, seed, batch_size)

    def clouds_against(source: Defender) -> Path:
        folder = Path(work_dir, f"attacked_{source.digest}")
        for name in attacks:
            budget: Any = {"rounds": rounds, "steps": steps}
            budget = {
                key: size for key, size in budget.items() if size and hasattr(ATTACKS[name], key)
            }
            campaign.run(
                dataclasses.replace(ATTACKS[name], **budget), source, folder / f"{name}.h5"
            )
        return folder

    with locked(work_dir), steady_threads():
        if transfer_from is None:
            pairs = [(defender, clouds_against(defender)) for defender in defenders]
            pairs += [(defender, pairs[0][1]) for defender in defenders[1:]]
        elif (source := checkpoint_path(transfer_from)).is_file():
            folder = clouds_against(_defender(Restored(cfg, source), dataset))
            pairs = [(defender, folder) for defender in defenders]
        else:
            pairs = [(defender, existing_folder(transfer_from)) for defender in defenders]
        results = {
            "format_version": FORMAT_VERSION,
            "clouds": campaign.identity,
            "samples": len(campaign.targets),
            "rows": [row for pair in pairs for row in _rows(campaign, *pair, attacks, defenses)],
        }
        write_results(results, Path(work_dir, "attacks.json"))
    return results


def _defender(restored: Restored, dataset: CloudDataset) -> Defender:
    model = restored.model
    require(not model.segments, f"{restored.path}: holds a segmenter; attacks need a classifier")
    dataset.check_classes(restored.trained)
    changes = [f"{key}={spelled(value)}" for key, value in restored.changes.items()]
    changes += map(name_of_step, model.data_preprocessor.defenses)
    digest = hashlib.sha256()
    for values in model.state_dict().values():
        digest.update(values.numpy().tobytes())
    digest.update("".join(changes).encode())
    name = " + ".join([restored.name, *changes])
    return Defender(name, model.to(default_device()), digest.hexdigest()[:8])


def _check_fair(model: Restored, first: Restored, dataset: CloudDataset) -> None:
    """All checkpoints get the first one's clouds, so those must suit each and be new to each."""
    for key in ("num_points", "up_axis"):
        wanted, found = (m.cfg.test_dataloader.dataset.get(key) for m in (model, first))
        require(
            wanted == found or None in (wanted, found),
            f"{model.path}: takes clouds with {key}={wanted}, but {first.path} with {found}",
        )
    model.trained.check_unseen(dataset.identities(), dataset.place, dataset.is_published_test_set)


def _rows(
    campaign: Campaign,
    defender: Defender,
    folder: Path,
    attacks: Sequence[str],
    defenses: Sequence[str],
) -> Iterator[dict[str, Any]]:
    attacked = {name: campaign.read(folder / f"{name}.h5") for name in attacks}
    marks = {name: read_mark(folder / f"{name}.h5") for name in attacks}
    source = marks[attacks[0]]
    require(
        all(mark["digest"] == source["digest"] for mark in marks.values()),
        f"{folder}: mixes attacks on several models",
    )
    clean = campaign.clean["points"]
    center, radius = campaign.frame(clean)
    for defense in defenses:
        scores = {}
        for name, xyz in attacked.items():
            measured = _measured(campaign, defender.model, xyz, defense)
            hits = measured.per_cloud["predicted"] == campaign.targets.numpy()
            distances = ATTACKS[name].distance((xyz - center) / radius, (clean - center) / radius)
            scores[name] = {
                "accuracy": measured.score,
                "target_hits": float(hits.mean()) if ATTACKS[name].is_targeted else None,
                "distance": distances.mean().item(),
                "settings": marks[name]["attack"],
            }
        yield {
            "model": f"{defender.name} ({defender.digest})",
            "threat": "white-box" if source["digest"] == defender.digest else "transfer",
            "source": f"{source['source']} ({source['digest']})",
            "defense": defense,
            "clean": _measured(campaign, defender.model, clean, defense).score,
            "attacks": scores,
        }


def _measured(campaign: Campaign, model: Any, xyz: Tensor, defense: str) -> Measurement:
    measure = Measurer(
        model.test_step, campaign.dataset, Evaluator([Accuracy()]), campaign.batch_size
    )
    usual = model.data_preprocessor.defenses
    model.data_preprocessor.defenses = [*DEFENSES[defense], *usual]
    try:
        return measure({"points": xyz, "label": campaign.clean["label"]})
    finally:
        model.data_preprocessor.defenses = usual
