"""Putting optimisers and schedules back where a checkpoint left them."""

import warnings
from typing import Any

from mmengine.optim import OptimWrapperDict

from .muon import MuonAdamW


def _by_network(wrapper: Any, values: Any) -> dict[str, Any]:
    return values if isinstance(wrapper, OptimWrapperDict) else {"model": values}


def scheduler_states(schedulers: Any) -> Any:
    """The states of a list of schedulers, or of one list for each network."""
    if isinstance(schedulers, dict):
        return {name: scheduler_states(some) for name, some in schedulers.items()}
    return [scheduler.state_dict() for scheduler in schedulers or ()]


def restore_optimizers(wrapper: Any, saved: dict[str, Any]) -> None:
    """Restore the moments only. Rates come from the config, and kernels from today's device."""
    states = _by_network(wrapper, saved)
    for name, single in _by_network(wrapper, wrapper).items():
        optimizer, state = single.optimizer, states[name]
        if not _is_of_its_kind(state, optimizer):
            raise ValueError(f"the state of {name} is another optimiser's")
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["state"]})


def _is_of_its_kind(state: dict[str, Any], optimizer: Any) -> bool:
    """Format version 1 did not record its optimisers, so their states have to tell."""
    saved, built = state["param_groups"][0], optimizer.param_groups[0]
    has_muon_state = any("momentum" in moments for moments in state["state"].values())
    is_alike = all((key in saved) == (key in built) for key in ("betas", "momentum"))
    return is_alike and (isinstance(optimizer, MuonAdamW) or not has_muon_state)


def restore_schedules(
    wrapper: Any, schedulers: Any, saved: Any, epoch: int, iteration: int
) -> None:
    """Step fresh schedulers up to the checkpoint, so that a longer run follows its own schedule.

    A schedule that reacts to losses cannot be replayed, and takes its saved state.
    """
    for name, listed in _by_network(wrapper, schedulers).items():
        reacting = [scheduler for scheduler in listed if hasattr(scheduler, "patience")]
        fixed = [scheduler for scheduler in listed if scheduler not in reacting]
        per_epoch = iteration // max(epoch, 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a scheduler's step before the optimiser's
            ticks_of_an_epoch = [False] * per_epoch + [True]  # its steps, then its end
            for by_epoch in ticks_of_an_epoch * epoch:
                for scheduler in fixed:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()
        for scheduler in reacting:
            state = _by_network(wrapper, saved)[name][listed.index(scheduler)]
            scheduler.load_state_dict(state | {"end": scheduler.end})
            groups = scheduler.optimizer.param_groups
            for group, value in zip(groups, scheduler.get_last_value(), strict=True):
                group[scheduler.param_name] = value
