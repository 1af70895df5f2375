"""The attack-by-defence table."""

import zlib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..adversarial.attacks import ATTACKS, PAPERS_ATTACKS, Attack
from ..adversarial.campaign import FORMAT_VERSION, Campaign, Defender, digest_of
from ..adversarial.defenses import check_unseen_by
from ..adversarial.rows import Defense, RowScorer
from ..adversarial.victims import Sight
from ..catalog import checkpoint_path
from ..configuration.choices import DEFENSES, defense_steps, parse_choice
from ..configuration.settings import spelled
from ..datasets import CloudDataset
from ..engine.devices import default_device, steady_threads
from ..engine.restoring import Restored
from ..engine.work_folder import locked
from ..errors import InputError, require
from ..evaluation import write_results
from ..io.files import PathLike, existing_folder
from ..pipelines import compose, name_of_step
from .config import load_config


def attack(
    cfg: Config | None,
    checkpoints: Sequence[PathLike],
    attacks: Sequence[str] = PAPERS_ATTACKS,
    defenses: Sequence[str] = ("none", "srs", "sor"),
    transfer_from: PathLike | None = None,
    samples: int | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    batch_size: int = 32,
    adaptive: bool = False,
    draws: int = 1,
) -> dict[str, Any]:
    """Attack the first checkpoint's test set, and score every checkpoint under every defence.

    Each checkpoint is attacked white-box, by an attacker who is unaware of the defence, and the
    later ones also get the first one's clouds.

    Args:
        cfg: From `load_config`, for the work folder and any changes; or None.
        checkpoints: Classifiers with the same classes.
        attacks: Names in `ATTACKS`, each with any options, as in "knn,steps=100,rate=0.01".
        defenses: "none", "srs", "sor", or with its network's checkpoint "dup-net=W", "sor-ae=W" or
            "if-defense=W". Options follow as they do an attack.
        transfer_from: A checkpoint, or a folder of attacked clouds, whose clouds they all get
            instead.
        samples: How many test clouds to attack; by default all.
        rounds, steps: The budget of the attacks that have one; by default their own.
        seed: Chooses the clouds and their targets.
        batch_size: Clouds at a time.
        adaptive: Whether each checkpoint is also attacked through each defence.
        draws: Over how many orders of the points an adaptive attack averages its gradients.

    Returns:
        What `attacks.json` in the work folder then holds.
    """
    given = [value for value in (samples, rounds, steps, batch_size, draws) if value is not None]
    require(
        min(given) > 0 and seed >= 0,
        "samples, rounds, steps, draws and the batch size must be positive",
    )
    require(adaptive or draws == 1, "draws are for adaptive attacks; add --adaptive")
    require(attacks and defenses, "name at least one attack, and one defense or none")
    chosen = _attacks(attacks, {"rounds": rounds, "steps": steps})
    shields = [_defense(text) for text in defenses]
    cfg = load_config(None) if cfg is None else cfg
    restored = [Restored(cfg, checkpoint_path(path)) for path in checkpoints]
    dataset, work_dir = restored[0].test_set(), restored[0].cfg.work_dir
    defenders = [_defender(model, dataset) for model in restored]
    for model in restored:
        _check_fair(model, restored[0], dataset)
        check_unseen_by(model.model.data_preprocessor.defenses, dataset)
    check_unseen_by([step for shield in shields for step in shield.steps], dataset)
    campaign, unaware = Campaign(dataset, samples, seed, batch_size), Sight()
    scorer = RowScorer(campaign, list(chosen))

    def clouds_against(source: Defender, sight: Sight = unaware) -> Path:
        seen = "".join(sight.describe()).encode()
        through = f"_through_{zlib.crc32(seen):08x}" if seen else ""
        folder = Path(work_dir, f"attacked_{source.digest}{through}")
        for name, each in chosen.items():
            campaign.run(each, source, folder / f"{name}.h5", sight)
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
        rows = [scorer.row(model, shield, folder) for model, folder in pairs for shield in shields]
        for defender, shield in product(defenders, shields) if adaptive else ():
            folder = clouds_against(defender, Sight(shield.before(defender.model), draws))
            rows.append(scorer.row(defender, shield, folder) | {"threat": "adaptive"})
        results = {
            "format_version": FORMAT_VERSION,
            "clouds": campaign.identity,
            "samples": len(campaign.targets),
            "rows": rows,
        }
        write_results(results, Path(work_dir, "attacks.json"))
    return results


def _attacks(texts: Sequence[str], budget: dict[str, int | None]) -> dict[str, Attack]:
    """An attack's own options come before the `budget` of all."""
    chosen: dict[str, Attack] = {}
    for text in dict.fromkeys(texts):
        name, weights, options = parse_choice(text, "attack", tuple(ATTACKS))
        require(not weights, f"{text}: an attack's options follow it as ,OPTION=NUMBER")
        require(name not in chosen, f"{text}: {name} is named twice; use two work folders")
        sizes = {key: size for key, size in budget.items() if size and hasattr(ATTACKS[name], key)}
        try:
            chosen[name] = ATTACKS[name].with_options(**sizes | options)
        except InputError as error:
            raise InputError(f"{text}: {error}") from None
    return chosen


def _defense(text: str) -> Defense:
    """Its row is named without the path of its weights, but with their digest."""
    name, weights, options = parse_choice(text, "defense", DEFENSES)
    try:
        steps = compose(defense_steps(text)).transforms
    except TypeError as error:
        raise InputError(f"{text}: {str(error).rpartition('() ')[2]}") from error
    label = ",".join([name, *(f"{key}={value}" for key, value in options.items())])
    return Defense(f"{label} ({digest_of(steps[0].network)})" if weights else label, steps)


def _defender(restored: Restored, dataset: CloudDataset) -> Defender:
    model = restored.model
    require(not model.segments, f"{restored.path}: holds a segmenter; attacks need a classifier")
    dataset.check_classes(restored.trained)
    changes = [f"{key}={spelled(value)}" for key, value in restored.changes.items()]
    changes += map(name_of_step, model.data_preprocessor.defenses)
    name, digest = " + ".join([restored.name, *changes]), digest_of(model, "".join(changes))
    return Defender(name, model.to(default_device()), digest)


def _check_fair(model: Restored, first: Restored, dataset: CloudDataset) -> None:
    """All checkpoints get the first one's clouds, so those must suit each and be new to each."""
    for key in ("num_points", "up_axis"):
        wanted, found = (m.cfg.test_dataloader.dataset.get(key) for m in (model, first))
        require(
            wanted == found or None in (wanted, found),
            f"{model.path}: takes clouds with {key}={wanted}, but {first.path} with {found}",
        )
    model.trained.check_unseen(dataset.identities(), dataset.place, dataset.is_published_test_set)
