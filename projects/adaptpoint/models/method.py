"""Ways of training that do more than take the model's own step."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from ..batch import Batch
from .task import TaskModel

Log = dict[str, Tensor]  # a step's scalars, by name


class Method(nn.Module):
    """Wraps a model for training, and owns whatever else that takes.

    A subclass sets its networks as attributes and writes `train_step`. The model knows nothing of
    the method, and serves inference alone.

    Args:
        model: The model to train. The runner builds it from the config's `model`.
        optim_wrapper: An optimiser wrapper's config for each network, by its attribute name.
        param_scheduler: Schedules for any of those optimisers, by the same names. By default
            their rates are constant.
        hooks: Configs of hooks that belong to the method.
    """

    def __init__(
        self,
        model: TaskModel,
        optim_wrapper: Mapping[str, Any] | None = None,
        param_scheduler: Mapping[str, Any] | None = None,
        hooks: Sequence[Any] = (),
    ) -> None:
        super().__init__()
        self.model = model
        self.optim_wrapper_configs = dict(optim_wrapper or {})
        self.param_scheduler_configs = dict(param_scheduler or {})
        self.hook_configs = list(hooks)

    def train_step(self, data: Batch, optim_wrapper: OptimWrapperDict) -> Log:
        """Update the model and the method's networks.

        Args:
            data: A batch as the loader gives it, before `model.data_preprocessor`.
            optim_wrapper: The model's optimiser as "model", and each network's by its name.

        Returns:
            Detached scalars to log. "loss" is the model's.
        """
        raise NotImplementedError

    def set_progress(self, progress: float) -> None:
        """Called before each step, with 0 at a run's first and 1 at its last."""

    def training_batch(self, data: Batch) -> Batch:
        """A loader's batch as the model gets it in training, with nothing learned on the way."""
        return self.model.data_preprocessor(data, True)

    def update_model(self, batch: Batch, optim_wrapper: OptimWrapperDict) -> Log:
        """The model's usual step, on a batch that is ready for it."""
        with optim_wrapper["model"].optim_context(self.model):
            loss = self.model.loss(batch)
        optim_wrapper["model"].update_params(loss)
        return {"loss": loss.detach()}

    def networks(self) -> dict[str, nn.Module]:
        """The method's own networks that have something to learn, by name."""
        children = self.named_children()
        return {
            name: network
            for name, network in children
            if network is not self.model and any(p.requires_grad for p in network.parameters())
        }

    def own_state(self) -> dict[str, Tensor]:
        """`state_dict` without the model's entries."""
        state = self.state_dict()
        return {key: values for key, values in state.items() if not key.startswith("model.")}


@contextmanager
def frozen(network: nn.Module, evaluating: bool = False) -> Iterator[None]:
    """Let gradient pass through a network without touching its parameters or norm statistics.

    Args:
        network: The network to freeze for the length of the block.
        evaluating: Whether it runs in evaluation mode, and not on the batch's statistics.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    flag = "training" if evaluating else "track_running_stats"
    modules = [module for module in network.modules() if getattr(module, flag, False)]

    def switch(on: bool) -> None:
        for parameter in parameters:
            parameter.requires_grad_(on)
        for module in modules:
            setattr(module, flag, on)

    switch(False)
    try:
        yield
    finally:
        switch(True)
