"""Gets a run's final scores to TensorBoard, Weights & Biases and mmengine's other back ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from mmengine import visualization

from ..evaluation.results import Results
from ..extras import import_extra
from ..registry import VISBACKENDS


def log_scores(visualizer: Any, results: Results) -> None:
    """Under `test/`, at the checkpoint's epoch. mmengine keeps test scores to its text log."""
    scores = {results["metric"]: results["clean"]}
    scores |= {name: table["clean"] for name, table in results["other_metrics"].items()}
    scores |= {name: results[name] for name in ("mOA", "mCE", "RmCE")}
    scores |= {name: fmean(levels) for name, levels in results["corruptions"].items()}
    tagged = {f"test/{name}": score for name, score in scores.items() if score is not None}
    for backend in visualizer._vis_backends.values():
        # The local `scalars.json` stays the log of training, beside `results.json`.
        if not isinstance(backend, visualization.LocalVisBackend):
            backend.add_scalars(tagged, step=results.get("epoch") or 0)


@contextmanager
def kept_open(visualizer: Any) -> Iterator[None]:
    """mmengine closes the back ends when training ends, and the scores would miss that run."""
    visualizer.close = lambda: None
    try:
        yield
    finally:
        del visualizer.close


@VISBACKENDS.register_module()
class WandbVisBackend(visualization.WandbVisBackend):
    """mmengine's, with its options. It logs each value's `step` too, and can be opened again."""

    _env_initialized: bool

    def _init_env(self) -> None:
        import_extra("wandb", "WandbVisBackend")
        super()._init_env()

    def add_scalars(
        self, scalar_dict: dict[str, Any], step: int = 0, file_path: str | None = None, **rest: Any
    ) -> None:
        super().add_scalars({**scalar_dict, "step": step})

    def close(self) -> None:
        """Whatever is logged afterwards starts a new run."""
        if self._env_initialized:
            self._wandb.finish()
            self._env_initialized = False
