"""Published checkpoints into ours."""

from pathlib import Path

from mmengine.config import Config

from ..engine.checkpoints import describe, write_checkpoint
from ..engine.foreign import read_foreign_weights
from ..errors import blaming, require
from ..io.files import PathLike
from ..models import TaskModel
from ..models.published import Layout, load_published
from ..registry import DATASETS, MODELS


def convert(cfg: Config, published: PathLike, out: PathLike) -> Layout:
    """Write a checkpoint for a plain config, from published weights. Returns their layout."""
    weights = read_foreign_weights(published)
    require(not (Path(out).exists() and Path(out).samefile(published)), f"{out}: is the input file")
    with blaming(cfg):
        metainfo = DATASETS.build({**cfg.test_dataloader.dataset, "lazy_init": True}).metainfo
        meta = describe(cfg, metainfo, seed=None)
        model = MODELS.build(meta["model"])
    require(
        isinstance(model, TaskModel),
        f"{cfg.filename}: trains further networks, which published weights lack; "
        "use its plain_* config",
    )
    layout = load_published(model, weights, str(published))
    meta |= {
        "config_name": f"{Path(published).stem} (published)",
        "backbone_only": layout.backbone_only,
    }
    write_checkpoint({"meta": meta, "state_dict": model.state_dict()}, out)
    return layout
