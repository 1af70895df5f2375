"""Sets a config's `method` up beside a runner's model, whichever runner that is."""

from typing import Any

from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapperDict, build_optim_wrapper
from torch import nn

from ..errors import require
from ..models import Method
from ..registry import MODELS
from .hooks.method import MethodHook
from .optim import distribute


def attach_method(runner: Any) -> Method | None:
    """Build the method, and give the runner its optimisers, schedules and hooks.

    The runner's own optimiser and schedule, which are still configs, become those of "model".
    """
    if not (config := runner.cfg.get("method")):
        return None
    require(
        not is_model_wrapper(runner.model), "a distributed run with a method needs AdaptPointRunner"
    )
    method = MODELS.build(config, default_args={"model": runner.model})
    require(
        isinstance(method, Method), f"method.type must be a Method, not {type(method).__name__}"
    )
    if runner.distributed and runner.cfg.get("sync_bn"):
        nn.SyncBatchNorm.convert_sync_batchnorm(method)
    for network in method.networks().values():
        if hasattr(network, "init_weights") and not runner.cfg.get("resume"):
            network.init_weights()
    method.to(next(runner.model.parameters()).device)

    optimizers = {"model": runner.build_optim_wrapper(runner.optim_wrapper)}
    shared: dict[str, Any] = {"constructor": "adaptpoint.FusedOptimWrapperConstructor"}
    if getattr(optimizers["model"], "amp", False):
        shared["amp"] = True
    for name in (*method.optim_wrapper_configs, *method.param_scheduler_configs):
        require(hasattr(method, name), f"the method has settings for {name!r}, but no such network")
    for name, network in method.networks().items():
        require(name in method.optim_wrapper_configs, f"method.optim_wrapper.{name} is missing")
        optimizers[name] = build_optim_wrapper(network, shared | method.optim_wrapper_configs[name])
        distribute(optimizers[name], runner)
    schedules = method.param_scheduler_configs | {"model": runner.param_schedulers}
    runner.optim_wrapper = OptimWrapperDict(**optimizers)
    runner.param_schedulers = {name: schedules.get(name) or [] for name in optimizers}
    for hook in (MethodHook(method), *method.hook_configs):
        runner.register_hook(hook)
    return method
