"""Putting optimisers and schedules back where a checkpoint left them."""

import warnings
from typing import Any

from mmengine.optim import OptimWrapperDict


def _by_network(wrapper: Any, values: Any) -> dict[str, Any]:
    return values if isinstance(wrapper, OptimWrapperDict) else {"model": values}


def scheduler_states(schedulers: Any) -> Any:
    if isinstance(schedulers, dict):
        return {name: scheduler_states(own) for name, own in schedulers.items()}
    return [scheduler.state_dict() for scheduler in schedulers or ()]


def restore_optimizers(wrapper: Any, saved: dict[str, Any]) -> None:
    """Restore the moments only. Rates come from the config, and kernels from today's device."""
    states = _by_network(wrapper, saved)
    for name, own in _by_network(wrapper, wrapper).items():
        own.optimizer.load_state_dict(own.optimizer.state_dict() | {"state": states[name]["state"]})


def restore_schedules(
    wrapper: Any, schedulers: Any, saved: Any, epoch: int, iteration: int
) -> None:
    """Step fresh schedulers up to the checkpoint, so that a longer run follows its own schedule.

    A schedule that reacts to losses cannot be replayed, and takes its saved state.
    """
    for name, own in _by_network(wrapper, schedulers).items():
        reacting = [scheduler for scheduler in own if hasattr(scheduler, "patience")]
        fixed = [scheduler for scheduler in own if scheduler not in reacting]
        per_epoch = iteration // max(epoch, 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a scheduler's step before the optimiser's
            for by_epoch in ([False] * per_epoch + [True]) * epoch:
                for scheduler in fixed:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()
        for scheduler in reacting:
            state = _by_network(wrapper, saved)[name][own.index(scheduler)]
            scheduler.load_state_dict(state | {"end": scheduler.end})
            groups = scheduler.optimizer.param_groups
            for group, value in zip(groups, scheduler.get_last_value(), strict=True):
                group[scheduler.param_name] = value
