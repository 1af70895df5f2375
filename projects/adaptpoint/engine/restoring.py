"""A checkpoint's model and test set, for the commands that need no runner."""

from typing import Any

from mmengine.config import Config

from ..datasets import CloudDataset
from ..datasets.training_set import TrainingSet
from ..errors import blaming
from ..io.files import PathLike
from ..models.calibration import restore_calibration
from ..registry import MODELS
from .checkpoint_format import model_weights, read_checkpoint
from .model_loading import check_has_head, check_is_no_restorer, load_weights
from .reconciling import for_scoring
from .record import provenance
from .scoring_loop import build_test_set


class Restored:
    """A checkpoint under its own settings and the user's.

    Args:
        cfg: What the user gave, which may be `load_config(None)`.
        path: The checkpoint.
        *also: Sections of the training recipe that are needed too, such as "method".

    Attributes:
        cfg: The two joined.
        model: In evaluation mode, with its weights.
        trained: What it was trained on.
        changes: How `cfg` departs from the record, by dotted keys.
    """

    def __init__(self, cfg: Config, path: PathLike, *also: str) -> None:
        self.path, self.checkpoint = path, read_checkpoint(path)
        check_has_head(self.checkpoint, path)
        meta = self.checkpoint["meta"]
        self.cfg = for_scoring(cfg, meta, path, *also)
        self.name, self.trained = meta["config_name"], TrainingSet(**meta["training_set"])
        self.changes = provenance(meta, self.cfg)["changes"]
        with blaming(self.cfg):
            steps = self.cfg.get("data_preprocessor", {})
            self.model: Any = MODELS.build({**self.cfg.model, "data_preprocessor": steps})
        check_is_no_restorer(self.model, path)
        load_weights(self.model, model_weights(self.checkpoint), path)
        restore_calibration(self.model, self.checkpoint["meta"], path)
        self.model.eval().requires_grad_(False)

    def test_set(self) -> CloudDataset:
        """The clouds that it would be scored on."""
        with blaming(self.cfg):
            return build_test_set(self.cfg.test_dataloader.dataset).for_model(self.trained)
