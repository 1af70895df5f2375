"""The attack-by-defence table."""

import dataclasses
import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from ..adversarial import ATTACKS
from ..adversarial.campaign import FORMAT_VERSION, Campaign, Defender, read_mark
from ..datasets import CloudDataset
from ..engine.checkpoints import check_trained_on
from ..engine.devices import default_device, prepare_process
from ..engine.loading import load_model
from ..errors import blaming, require
from ..evaluation import write_results
from ..evaluation.metrics import stacked_logits
from ..evaluation.tables import Table
from ..io.files import PathLike, existing_folder
from ..registry import DATASETS
from ..transforms import SOR, SRS

DEFENSES = {"none": [], "srs": [SRS()], "sor": [SOR()]}


def attack(
    cfg: Config,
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
    """Attack the config's test set, and score every checkpoint under every defence.

    Each checkpoint is attacked white-box, and the later ones also get the first one's clouds. With
    `transfer_from`, a checkpoint or a folder of attacked clouds, they all get its clouds instead.
    The attacker never sees the defence. Writes `attacks.json` in the work folder.
    """
    for kind, names, known in (("attack", attacks, ATTACKS), ("defense", defenses, DEFENSES)):
        require(set(names) <= set(known), f"each {kind} must be one of {', '.join(known)}")
    given = [value for value in (samples, rounds, steps, batch_size) if value is not None]
    require(
        min(given) > 0 and seed >= 0, "samples, rounds, steps and the batch size must be positive"
    )
    prepare_process()
    with blaming(cfg):
        dataset = DATASETS.build(cfg.test_dataloader.dataset)
    campaign = Campaign(dataset, samples, seed, batch_size)
    defenders = [_load_defender(path, dataset) for path in checkpoints]

    def clouds_against(source: Defender) -> Path:
        folder = Path(cfg.work_dir, f"attacked_{source.digest}")
        for name in attacks:
            budget = {
                k: v
                for k, v in (("rounds", rounds), ("steps", steps))
                if v and hasattr(ATTACKS[name], k)
            }
            method = dataclasses.replace(ATTACKS[name], **budget)
            campaign.run(
                method, source, folder / f"{name}.h5", lambda line: print(line, file=sys.stderr)
            )
        return folder

    if transfer_from is None:
        pairs = [(defender, clouds_against(defender)) for defender in defenders]
        pairs += [(defender, pairs[0][1]) for defender in defenders[1:]]
    elif Path(transfer_from).is_file():
        folder = clouds_against(_load_defender(transfer_from, dataset))
        pairs = [(defender, folder) for defender in defenders]
    else:
        pairs = [(defender, existing_folder(transfer_from)) for defender in defenders]
    rows = [
        row
        for defender, folder in pairs
        for row in _rows(campaign, defender, folder, attacks, defenses)
    ]
    results = {
        "format_version": FORMAT_VERSION,
        "clouds": campaign.identity,
        "samples": len(campaign.targets),
        "rows": rows,
    }
    write_results(results, Path(cfg.work_dir, "attacks.json"))
    return results


def _load_defender(path: PathLike, dataset: CloudDataset) -> Defender:
    model, meta = load_model(path)
    require(not model.segments, f"{path}: holds a segmenter; attacks need a classifier")
    check_trained_on(meta, dataset.name, dataset.classes, path)
    digest = hashlib.sha256(
        b"".join(values.numpy().tobytes() for values in model.state_dict().values())
    )
    return Defender(
        meta["config_name"] or Path(path).stem, model.to(default_device()), digest.hexdigest()[:8]
    )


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
    clean, labels = campaign.clean["points"], campaign.clean["label"]
    center, radius = campaign.frame(clean)
    for defense in defenses:
        scores = {}
        for name, xyz in attacked.items():
            predicted = _predicted(defender.model, xyz, defense, campaign.batch_size)
            scores[name] = {
                "accuracy": _share(predicted == labels),
                "target_hits": _share(predicted == campaign.targets)
                if ATTACKS[name].is_targeted
                else None,
                "distance": ATTACKS[name]
                .distance((xyz - center) / radius, (clean - center) / radius)
                .mean()
                .item(),
                "settings": marks[name]["attack"],
            }
        yield {
            "model": f"{defender.name} ({defender.digest})",
            "threat": "white-box" if source["digest"] == defender.digest else "transfer",
            "source": f"{source['source']} ({source['digest']})",
            "defense": defense,
            "clean": _share(
                _predicted(defender.model, clean, defense, campaign.batch_size) == labels
            ),
            "attacks": scores,
        }


def _share(hits: Tensor) -> float:
    return hits.double().mean().item()


@torch.no_grad()
def _predicted(model: Any, xyz: Tensor, defense: str, batch_size: int) -> Tensor:
    own = model.data_preprocessor.defenses
    model.data_preprocessor.defenses = [*DEFENSES[defense], *own]
    outputs = [
        output for batch in xyz.split(batch_size) for output in model.test_step({"points": batch})
    ]
    model.data_preprocessor.defenses = own
    return stacked_logits(outputs).argmax(1).cpu()


def attack_tables(results: dict[str, Any]) -> Iterator[Table]:
    """For each threat model: accuracy, and without a defence, target hits and distances."""
    for threat in ("white-box", "transfer"):
        rows = [row for row in results["rows"] if row["threat"] == threat]
        if not rows:
            continue
        names = list(rows[0]["attacks"])
        title = "White-box" if threat == "white-box" else f"Transfer from {rows[0]['source']}"
        yield Table(
            f"{title}: accuracy (%) on {results['clouds']}",
            ["Model", "Defence", "clean", *names],
            [
                [
                    row["model"],
                    row["defense"],
                    *(
                        f"{100 * score:.1f}"
                        for score in (
                            row["clean"],
                            *(a["accuracy"] for a in row["attacks"].values()),
                        )
                    ),
                ]
                for row in rows
            ],
        )
        if bare := [row for row in rows if row["defense"] == "none"]:
            yield Table(
                f"{title}: target hits (%) / mean distance, undefended",
                ["Model", *names],
                [[row["model"], *map(_hits_and_distance, row["attacks"].values())] for row in bare],
            )


def _hits_and_distance(scores: dict[str, Any]) -> str:
    hits = "-" if scores["target_hits"] is None else f"{100 * scores['target_hits']:.1f}"
    return f"{hits} / {scores['distance']:.2g}"
