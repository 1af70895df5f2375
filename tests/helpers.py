"""What several test files need."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope

from adaptpoint.apis import load_config
from adaptpoint.cli import main
from adaptpoint.datasets import SyntheticShapes
from adaptpoint.engine.methods import attach_method
from adaptpoint.registry import MODELS

# Options that shrink a built-in-shapes config to a run of a second or two.
TINY_DATA = {
    "train_dataloader.batch_size": 5,
    "train_dataloader.dataset.per_class": 1,
    "train_dataloader.dataset.num_points": 64,
    "test_dataloader.dataset.per_class": 1,
    "test_dataloader.dataset.num_points": 64,
}
TINY_PLAIN = TINY_DATA | {"model.backbone.width": 4}
TINY_ADAPTPOINT = TINY_DATA | {"model.backbone.width": 4, "method.imitator.width": 8}


def tiny_config(method, work_dir, epochs=1, options=None, **overrides):
    tiny = TINY_ADAPTPOINT if method == "adaptpoint" else TINY_PLAIN
    options = tiny | (options or {})
    return load_config(
        f"{method}_pointnext_synthetic",
        work_dir=work_dir,
        epochs=epochs,
        options=options,
        **overrides,
    )


def assembled(cfg, device="cpu"):
    """What takes a config's training steps (its method, or else its model), and the optimisers."""
    with DefaultScope.overwrite_default_scope("adaptpoint"):
        model = MODELS.build({**cfg.model, "data_preprocessor": cfg.data_preprocessor}).to(device)
        runner = SimpleNamespace(
            cfg=cfg,
            model=model,
            distributed=False,
            optim_wrapper=build_optim_wrapper(model, cfg.optim_wrapper),
            param_schedulers=cfg.param_scheduler,
            build_optim_wrapper=lambda built: built,
            register_hook=lambda hook: None,
        )
        return attach_method(runner) or model, runner.optim_wrapper


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def as_flags(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


def run(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def refusal(capsys, *arguments):
    """The one-line message with which a command refuses."""
    capsys.readouterr()
    assert main([str(argument) for argument in arguments]) == 1
    (line,) = capsys.readouterr().err.strip().splitlines()
    return line


def shapes(count, points, seed=0):
    return SyntheticShapes("test", -(-count // 10), points, seed).clouds["points"][:count]


def write_h5(path, data, label, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in {"data": data, "label": label, **more}.items():
            file[key] = np.asarray(values)
    return path


def write_scanobjectnn(folder, count=6, points=2048, suffix="_augmentedrot_scale75"):
    for seed, prefix in enumerate(("test", "training")):
        clouds = shapes(count, points, seed) * 0.6 + 2
        write_h5(folder / f"{prefix}_objectdataset{suffix}.h5", clouds, np.arange(count) % 15)
    return folder


def with_gradients(function, *inputs):
    """The outputs of `function`, then the gradients of a fixed random sum of them."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = function(*inputs)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    generator = torch.Generator().manual_seed(1)
    total = sum((y * torch.randn(y.shape, generator=generator).to(y)).sum() for y in outputs)
    total.backward()
    return [y.detach().cpu() for y in outputs] + [x.grad.cpu() for x in inputs if x.requires_grad]


def write_scans(root, pattern, per_class=5, labels=("a", "b"), points=100, seed=0):
    """A built-in shape for each class, as .npy files at `pattern`."""
    clouds = shapes(10 * per_class, points, seed).view(per_class, 10, points, 3)
    for n in range(per_class):
        for label, cloud in zip(labels, clouds[n], strict=False):
            path = root / pattern.format(label=label, n=n)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, cloud.numpy())
    return root


def stored(path):
    return torch.load(path, weights_only=True)
