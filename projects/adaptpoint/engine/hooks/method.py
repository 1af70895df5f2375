from typing import Any

from mmengine import dist
from mmengine.hooks import Hook

from ...models import Method
from ..checkpoint_format import METHOD_PREFIX, Checkpoint
from ..model_loading import load_weights


class MethodHook(Hook):
    """Does for a method's networks what the runner does for its model, and runs its schedule."""

    def __init__(self, method: Method) -> None:
        self.method = method

    def before_train_epoch(self, runner: Any) -> None:
        self.method.train()

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self.method.set_progress(runner.iter / max(runner.max_iters - 1, 1))

    def after_train_epoch(self, runner: Any) -> None:
        for network in self.method.networks().values() if runner.distributed else ():
            dist.all_reduce_params(list(network.buffers()), op="mean")

    def before_save_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        for key, values in self.method.own_state().items():
            checkpoint["state_dict"][METHOD_PREFIX + key] = values.cpu()

    def after_load_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        """A new run may start from the model of any method, and then its networks start afresh."""
        stored = checkpoint["method_state"]
        if runner._resume or stored.keys() == self.method.own_state().keys():
            load_method_weights(self.method, stored, checkpoint["path"])


def load_method_weights(method: Method, stored: dict[str, Any], origin: Any) -> None:
    """Load the method's own networks strictly, and leave its model as it is."""
    models = {f"model.{key}": values for key, values in method.model.state_dict().items()}
    load_weights(method, models | stored, origin)
