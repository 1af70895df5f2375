"""A step can be captured. The pretend device has no graphs, so there each replay is checked."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook

import pretend_cuda
from adaptpoint import apis
from adaptpoint.engine import replay
from adaptpoint.errors import InputError
from adaptpoint.registry import HOOKS, TRANSFORMS
from adaptpoint.transforms import RandomMirror
from helpers import stored, tiny_config

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
SHORT = {
    "train_dataloader.batch_size": 3,
    "test_cfg.clean_only": True,
    "default_hooks.finishing.calibration": False,
    "default_hooks.finishing.settled_after": 0,
}
REPLAYED, AUTO = (SHORT | {"train_cfg.cuda_graph": wanted} for wanted in (True, "auto"))
ON_THE_HOST = {
    "data_preprocessor.augmentations": [
        dict(type="RandomApply", transforms=[dict(type="PointWOLF")])
    ]
}


@TRANSFORMS.register_module()
class Waiting(RandomMirror):
    def apply(self, batch):
        return batch if batch["points"].sum() > 0 else dict(batch)


@TRANSFORMS.register_module()
class UsersOwnStep(RandomMirror):
    pass


@HOOKS.register_module()
class UsersOwnHook(Hook):
    pass


def as_a_graph_would_hold_it(op):
    """A graph fixes everything about an op but the values in the device's tensors."""
    from pretend_cuda.aten import map_tensors

    def described(tensor):
        return (tensor.shape, tensor.stride(), tensor.dtype) if tensor.is_cuda else tensor.tolist()

    return op.name, map_tensors(described, (op.arguments, op.options))


@pytest.fixture
def traces(monkeypatch):
    """On the pretend device, the ops of each step that a graph would have served."""
    issued = []
    if not pretend_cuda.is_installed():
        return issued
    from pretend_cuda.events import observing

    def captured(step):
        def run():
            issued.append([])
            torch.cuda.set_sync_debug_mode("error")
            try:
                with observing(lambda op: issued[-1].append(as_a_graph_would_hold_it(op))):
                    step()
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return run

    monkeypatch.setattr(torch.version, "cuda", "pretend")
    monkeypatch.setattr(replay, "_captured", captured)
    monkeypatch.setattr(replay, "_on_a_side_stream", nullcontext)
    # The pretend device draws from torch's stream on the host, so only NumPy's can be watched.
    monkeypatch.setattr(replay, "_host_random_state", lambda: np.random.get_state()[2])
    return issued


@pytest.mark.parametrize("method", ["adaptpoint", "learned", "robust"])
def test_every_step_of_a_run_issues_the_same_ops_and_trains_as_usual(method, traces, tmp_path):
    for name, options in (("usual", SHORT), ("replayed", AUTO)):
        apis.train(tiny_config(method, tmp_path / name, 3, options))
    usual, replayed, earlier = (
        stored(tmp_path / path)["state_dict"]["head.output.weight"]
        for path in ("usual/epoch_3.pth", "replayed/epoch_3.pth", "replayed/epoch_1.pth")
    )
    assert not torch.equal(replayed, earlier)
    if pretend_cuda.is_installed():
        assert len(traces) == 6 and len(traces[0]) > 100
        assert all(trace == traces[0] for trace in traces)
        # A rate in a tensor is rounded, and Adam magnifies that.
        assert (replayed - usual).norm() < 0.3 * (replayed - earlier).norm()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optim_wrapper.accumulative_counts": 2}, "cannot accumulate"),
        ({"optim_wrapper.optimizer.fused": False}, "needs a fused Adam"),
        ({"train_cfg.cuda_graph": "off"}, "True, False or auto"),
        (ON_THE_HOST, "makes it on the host"),
        ({"data_preprocessor.augmentations": [dict(type="Waiting")]}, "waits for the GPU"),
    ],
)
def test_what_a_graph_would_get_wrong_is_refused(options, cause, traces, tmp_path):
    with pytest.raises(InputError, match=cause):
        apis.train(tiny_config("plain", tmp_path, 1, REPLAYED | options))


@pytest.mark.parametrize(
    ("options", "graphs"),
    [
        ({}, 1),
        ({"train_cfg.cuda_graph": False}, 0),
        ({"optim_wrapper.accumulative_counts": 2}, 0),
        ({"optim_wrapper.optimizer.fused": False}, 0),
        ({"custom_hooks": [dict(type="UsersOwnHook")]}, 0),
        (
            {
                "data_preprocessor.augmentations": [
                    dict(type="OnSomeClouds", probability=1, transforms=[dict(type="UsersOwnStep")])
                ]
            },
            0,
        ),
        ({"train_dataloader.drop_last": False}, 0),  # three steps of one shape, then another
        (ON_THE_HOST, 0),
    ],
)
def test_auto_replays_only_a_run_known_to_suit(options, graphs, traces, tmp_path, monkeypatch):
    steps, captured = [], replay._captured
    monkeypatch.setattr(replay, "_captured", lambda step: steps.append(step) or captured(step))
    apis.train(tiny_config("plain", tmp_path, 2, AUTO | options))
    assert len(steps) == graphs
    assert stored(tmp_path / "epoch_2.pth")["meta"]["iter"] >= 6
