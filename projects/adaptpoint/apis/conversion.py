"""Published checkpoints into ours."""

from pathlib import Path

from mmengine.config import Config

from ..datasets.training_set import TrainingSet
from ..engine.checkpoint_format import write_checkpoint
from ..engine.record import describe
from ..engine.scoring_loop import build_test_set
from ..errors import blaming, require
from ..io.files import PathLike
from ..io.weights import read_weights
from ..models import Restorer
from ..models.published import Layout, load_published
from ..registry import MODELS


def convert(cfg: Config, published: PathLike, out: PathLike) -> Layout:
    """Turn published weights into a checkpoint, without running any code from them.

    Args:
        cfg: A config with the published network and its dataset.
        published: The authors' file.
        out: The checkpoint to write.

    Returns:
        The layout that the weights were in.
    """
    weights = read_weights(published)
    require(not (Path(out).exists() and Path(out).samefile(published)), f"{out}: is the input file")
    with blaming(cfg):
        dataset = build_test_set(cfg.test_dataloader.dataset)
        meta = describe(cfg, dataset, TrainingSet(dataset.name, list(dataset.classes)), seed=None)
        model = MODELS.build(meta["model"])
    if isinstance(model, Restorer):  # the config's dataset is only something to score it on
        meta["training_set"]["name"] = "its authors' shapes"
    layout = load_published(model, weights, str(published))
    meta |= {
        "config_name": f"{Path(published).stem} (published)",
        "recipe_settings": {},  # how they were trained is not known
        "backbone_only": layout.backbone_only,
    }
    write_checkpoint({"meta": meta, "state_dict": model.state_dict()}, out)
    return layout
