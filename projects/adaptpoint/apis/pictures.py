"""What `adaptpoint show` draws."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure
from mmengine.config import Config
from torch import Tensor

from ..adversarial.attacks import saliency
from ..batch import Batch, with_xyz, xyz_of
from ..catalog import checkpoint_path
from ..datasets.base import select
from ..datasets.corrupting import find_corruption
from ..datasets.suite_kinds import DEFAULT_SUITE, suite_kind
from ..engine.checkpoint_format import INITIAL_IMITATOR, METHOD_PREFIX, weights_under
from ..engine.hooks.method import load_method_weights
from ..engine.restoring import Restored
from ..engine.scoring_loop import build_test_set
from ..errors import InputError, blaming, require
from ..geometry.corruptions import ADDED, SEVERITIES, corrupt, run_corruption
from ..geometry.frames import normalize
from ..io.files import PathLike, replacing
from ..models import Classifier
from ..models.adaptpoint import measure_learning
from ..registry import MODELS
from ..transforms import PointWOLF, RSMix
from ..visualization.clouds import (
    BLUE,
    DARK,
    ORANGE,
    Panel,
    draw_densities,
    draw_grid,
    draw_heat_maps,
    draw_imitation,
    two_colors,
    with_learning,
)
from .config import load_config
from .feature_picture import feature_picture

_CLOUDS_IN_A_DENSITY = 256
_CLOUDS_IN_A_MEASURE = 128
_HEAT_SPREAD = 0.12  # of the unit ball's radius
# What a picture needs of a checkpoint's training recipe.
_RECIPE = {"inputs": ["data_preprocessor"], "imitator": ["method"], "spread": ["method"]}


class _Scene:
    """Some of a config's test clouds, of as many classes as can be."""

    def __init__(
        self, cfg: Config, restored: Restored | None, count: int, suite: str, severity: int
    ) -> None:
        self.restored, self.suite = restored, suite_kind(suite)
        self.count, self.severity = count, severity
        if restored is not None:
            self.dataset, self.preprocessor = restored.test_set(), restored.model.data_preprocessor
        else:
            with blaming(cfg):
                self.dataset = build_test_set(cfg.test_dataloader.dataset)
                steps = cfg.get("data_preprocessor", {})
                self.preprocessor = MODELS.build({"type": "CloudPreprocessor", **steps})
        order = torch.randperm(len(self.dataset))
        labels = self.dataset.clouds["label"][order]
        earlier_alike = (
            torch.nn.functional.one_hot(labels).cumsum(0).gather(1, labels[:, None])[:, 0]
        )
        self.order = order[earlier_alike.argsort(stable=True)]
        self.batch: Batch = select(self.dataset.clouds, self.order[:count])
        self.xyz = normalize(xyz_of(self.batch))
        self.names = [self.dataset.classes[label] for label in self.batch["label"]]

    def trained(self) -> Restored:
        if self.restored is None:
            raise InputError("this picture needs a checkpoint")
        return self.restored

    def method(self) -> Any:
        """On batch statistics, as in training, which is the only place an imitator runs."""
        trained = self.trained()
        weights = weights_under(trained.checkpoint["state_dict"], METHOD_PREFIX)
        require(weights_under(weights, "imitator."), f"{trained.path}: holds no imitator")
        with blaming(trained.cfg):
            method = MODELS.build(trained.cfg.method, default_args={"model": trained.model})
        load_method_weights(method, weights, trained.path)
        method.imitator.train().requires_grad_(False)
        return method

    def titled(self, xyz: Tensor, colors: Any = None) -> list[Panel]:
        return [
            Panel(xyz[n], BLUE if colors is None else colors[n], name)
            for n, name in enumerate(self.names)
        ]


def _inputs(scene: _Scene) -> Figure:
    batch = scene.preprocessor(scene.batch, training=True)
    tested = [xyz for some in scene.preprocessor.test_batches(scene.batch) for xyz in xyz_of(some)]
    rows = [("in training", map(Panel, xyz_of(batch))), ("in testing", map(Panel, tested))]
    return draw_grid(
        [("stored", scene.titled(scene.xyz)), *((label, list(panels)) for label, panels in rows)]
    )


def _corruptions(scene: _Scene) -> Figure:
    # Without a sparse scan's repeats, which would stand in for the points that it loses.
    cloud = scene.xyz[:1, : scene.dataset.real_point_counts()[scene.order[0]]]

    def panel(name: str, severity: int) -> Panel:
        xyz, source = run_corruption(find_corruption(name), cloud, severity)
        colors = BLUE if source is None else two_colors(source[0] == ADDED, ORANGE)
        return Panel(xyz[0], colors, f"severity {severity}")

    clean = Panel(cloud[0], DARK, f"clean {scene.names[0]}")
    rows: list[tuple[str, list[Panel]]] = []
    for name in scene.suite.corruptions:
        panels = [clean, *(panel(name, severity) for severity in SEVERITIES)]
        rows.append((name, [some._replace(title="") for some in panels] if rows else panels))
    return draw_grid(rows)


def _imitator(scene: _Scene) -> Figure:
    method = scene.method()
    figure = draw_imitation(method.imitator(scene.xyz), scene.names)
    if (initial := scene.trained().checkpoint.get(INITIAL_IMITATOR)) is None:
        return with_learning(figure, None)
    rows = scene.order[:_CLOUDS_IN_A_MEASURE].split(32)
    batches = [select(scene.dataset.clouds, some) for some in rows]
    return with_learning(figure, measure_learning(method, initial, batches))


def _rsmix(scene: _Scene) -> Figure:
    count = len(scene.xyz)
    require(count > 1, "RSMix needs two or more clouds")
    sources = torch.arange(count)[:, None].expand(scene.xyz.shape[:2])
    clouds = {"points": scene.xyz, "part": sources}
    partners = {key: values.roll(1, 0) for key, values in clouds.items()}
    mixed, shares = RSMix().mix(clouds, partners, torch.linspace(0.4, 0.8, count)[:, None])
    others = zip(partners["points"], [scene.names[-1], *scene.names], strict=False)
    results = zip(mixed["points"], mixed["part"] != sources, shares, strict=True)
    return draw_grid(
        [
            ("cloud", scene.titled(scene.xyz)),
            ("partner", [Panel(xyz, ORANGE, name) for xyz, name in others]),
            (
                "mixed",
                [
                    Panel(xyz, two_colors(new, ORANGE), f"λ = {share:.2f}")
                    for xyz, new, share in results
                ],
            ),
        ]
    )


def _parts(scene: _Scene) -> Figure:
    model = scene.trained().model
    require(model.segments, f"{scene.trained().path}: holds no part segmenter")
    batch, owners = model.data_preprocessor(scene.batch), torch.tensor(scene.dataset.part_owners)
    of_category = (owners == batch["label"][:, None])[:, None]
    predicted = model.logits(batch).masked_fill(~of_category, -torch.inf).argmax(2)
    palette = np.array([matplotlib.colors.to_rgb(f"C{n}") for n in range(10)])
    true, guessed = (
        palette[(parts - of_category.byte().argmax(2)).numpy() % 10]
        for parts in (batch["part"], predicted)
    )
    xyz = normalize(xyz_of(batch))
    return draw_grid(
        [("true parts", scene.titled(xyz, true)), ("predicted", list(map(Panel, xyz, guessed)))]
    )


def _saliency(scene: _Scene) -> Figure:
    model = scene.trained().model
    require(not model.segments, f"{scene.trained().path}: holds no classifier")

    def victim(xyz: Tensor) -> Tensor:
        return model.logits(model.data_preprocessor(with_xyz(scene.batch, xyz)))

    scores = saliency(victim, xyz_of(scene.batch), scene.batch["label"])
    panels = [
        panel._replace(heat=_heat(panel.xyz, row))
        for panel, row in zip(scene.titled(scene.xyz), scores, strict=True)
    ]
    return draw_heat_maps(panels, "how much the true class rests on a region")


def _heat(xyz: Tensor, scores: Tensor) -> Tensor:
    """Pooling gives few points a gradient, so each one's score is spread over its surroundings."""
    weights = torch.exp(-0.5 * (torch.cdist(xyz, xyz) / _HEAT_SPREAD) ** 2)
    smooth = weights @ scores.clamp_min(0)
    return (smooth / smooth.quantile(0.98).clamp_min(1e-30)).clamp_max(1)


def _spread(scene: _Scene) -> Figure:
    xyz = normalize(xyz_of(select(scene.dataset.clouds, scene.order[:_CLOUDS_IN_A_DENSITY])))
    clouds = {
        "clean": xyz,
        "dropout_global": corrupt(xyz, "dropout_global", 3).xyz,
        "PointWOLF": PointWOLF()(xyz),
    }
    clouds["RSMix"] = RSMix(probability=1)(xyz).points
    if scene.restored is not None:
        imitator = scene.method().imitator
        clouds["imitated"] = torch.cat([imitator(some).xyz for some in xyz.split(16)])
    return draw_densities(clouds)


def _features(scene: _Scene) -> Figure:
    model = scene.trained().model
    require(isinstance(model, Classifier), f"{scene.trained().path}: holds no classifier")
    return feature_picture(model, scene.dataset, scene.count, scene.suite, scene.severity)


_PICTURES: dict[str, Callable[[_Scene], Figure]] = {
    draw.__name__[1:]: draw
    for draw in (_inputs, _corruptions, _imitator, _rsmix, _parts, _saliency, _spread, _features)
}


def show(
    kind: str,
    cfg: Config | None,
    out: PathLike | None = None,
    checkpoint: PathLike | None = None,
    count: int = 6,
    seed: int = 0,
    suite: str | None = None,
    severity: int | None = None,
) -> Path:
    """Draw test clouds into an image file, whose path is returned.

    Args:
        kind: "inputs", "corruptions", "imitator", "rsmix", "parts", "saliency", "spread" or
            "features".
        cfg: From `load_config`; or None, with a checkpoint.
        out: A .png, .jpg, .svg or .pdf; by default `<kind>.png` in the work folder.
        checkpoint: Gives the settings, and the networks that some pictures need.
        count: How many clouds, or for "features" how many classes.
        seed: Chooses them.
        suite: For "corruptions" and "features", a suite's name or those of corruptions with commas
            between them.
        severity: For "features", from 1 to 5. By default 5.
    """
    require(cfg is not None or checkpoint, "a picture needs a config or a checkpoint")
    cfg, restored = load_config(None) if cfg is None else cfg, None
    if checkpoint is not None:
        restored = Restored(cfg, checkpoint_path(checkpoint), *_RECIPE.get(kind, ()))
        cfg = restored.cfg
    out = Path(out or Path(cfg.work_dir, f"{kind}.png"))
    require(kind in _PICTURES, f"the picture must be one of {', '.join(_PICTURES)}, not {kind!r}")
    require(0 < count <= 32, f"count must lie between 1 and 32, not {count}")
    require(
        suite is None or kind in ("corruptions", "features"), f"the picture {kind!r} takes no suite"
    )
    require(severity is None or kind == "features", f"the picture {kind!r} takes no severity")
    require(severity in (None, *SEVERITIES), f"severity must lie between 1 and 5, not {severity}")
    suffix = out.suffix.lower()[1:]
    require(
        suffix in ("png", "jpg", "jpeg", "svg", "pdf"),
        f"{out}: must end in .png, .jpg, .svg or .pdf",
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        scene = _Scene(cfg, restored, count, suite or DEFAULT_SUITE, severity or SEVERITIES[-1])
        figure = _PICTURES[kind](scene)
    with replacing(out) as scratch:
        figure.savefig(scratch, format=suffix)
    return out
