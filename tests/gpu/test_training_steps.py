"""Steps of every method and backbone on a GPU, real or pretend."""

from contextlib import contextmanager

import pytest
import torch

import pretend_cuda
from adaptpoint.apis import load_config
from adaptpoint.catalog import word_files, words
from adaptpoint.engine.optim import each_wrapper
from adaptpoint.engine.replay import ReplayedStep
from adaptpoint.ops.backends import kernels_in_use
from helpers import assembled, shapes, tiny_config

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:.*slower torch form"),
]
only_pretend = pytest.mark.skipif(
    not pretend_cuda.is_installed(), reason="runs on the pretend device"
)

METHODS = [word for word in words("method") if word != "frozen"]
MATCHING_ON_THE_HOST = {"pointcutmixk", "pointcutmixr", "pointmixup"}
SEGMENTERS = [name.removesuffix("_parts") for name in word_files("backbone") if "_parts" in name]
CLASSIFIERS = [name for name in word_files("backbone") if "_" not in name and name != "sparse"]


def batch_of(count, points):
    batch = {"points": shapes(10, points)[torch.randperm(10)[:count]], "label": torch.arange(count)}
    return {key: values.pin_memory() for key, values in batch.items()}


def tiny_trainer(method, device, **overrides):
    cfg = tiny_config(method, "unused", **overrides)
    for step in cfg.data_preprocessor.get("augmentations", ()):
        if "Mix" in step["type"]:
            step["probability"] = 1
    return assembled(cfg, device)


@contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_steps_without_waiting(trainer, optimizers, batch):
    trainer.train_step(batch, optimizers)  # the kernels' checks do wait
    with never_waiting():
        log = trainer.train_step(batch, optimizers)
    assert log["loss"].is_cuda and log["loss"].isfinite()


def test_the_gpu_has_its_kernels():
    assert kernels_in_use(torch.device("cuda")) == "Triton"


@pytest.mark.parametrize("method", sorted(set(METHODS) - MATCHING_ON_THE_HOST))
def test_a_methods_step_never_waits_for_the_gpu(method):
    assert_steps_without_waiting(*tiny_trainer(method, "cuda", amp=True), batch_of(4, 64))


@pytest.mark.parametrize("backbone", CLASSIFIERS)
def test_a_classifiers_step_never_waits_for_the_gpu(backbone):
    cfg = load_config(f"plain_{backbone}_modelnet40")
    assert_steps_without_waiting(*assembled(cfg, "cuda"), batch_of(2, 128))


@pytest.mark.parametrize("backbone", SEGMENTERS)
def test_a_segmenters_step_never_waits_for_the_gpu(backbone):
    batch = batch_of(2, 128) | {"part": torch.zeros(2, 128, dtype=torch.int64).pin_memory()}
    assert_steps_without_waiting(
        *assembled(load_config(f"plain_{backbone}_shapenetpart"), "cuda"), batch
    )


@only_pretend  # whose random numbers are the CPU's
@pytest.mark.parametrize("method", METHODS)
def test_a_methods_step_gives_the_cpus_losses(method):
    def losses(device):
        torch.manual_seed(0)
        trainer, optimizers = tiny_trainer(method, device)
        log = trainer.train_step(batch_of(4, 64), optimizers)
        return {name: value.item() for name, value in log.items()}

    assert losses("cuda") == pytest.approx(losses("cpu"), rel=1e-3)


@pytest.mark.skipif(pretend_cuda.is_installed(), reason="the pretend device has no graphs")
@pytest.mark.parametrize(
    "name",
    [
        *(f"{method}_pointnext_synthetic" for method in METHODS),
        *(f"plain_{backbone}_modelnet40" for backbone in CLASSIFIERS),
        *(f"plain_{backbone}_shapenetpart" for backbone in SEGMENTERS),
        *("robust_pointlite_modelnet40", "robust_pointlite_shapenetpart"),
    ],
)
def test_a_replayed_step_gives_the_usual_steps_losses(name):
    batches = [batch_of(4, 256) for _ in range(7)]
    if name.endswith("shapenetpart"):
        first_parts = torch.tensor([0, 4, 6, 8])[:, None]
        batches = [each | {"part": first_parts + torch.randint(2, (4, 256))} for each in batches]

    def losses(replayed):
        torch.manual_seed(0)
        cfg = load_config(name)
        cfg.optim_wrapper.optimizer = dict(type="AdamW")
        trainer, optimizers = assembled(cfg, "cuda")
        for wrapper in each_wrapper(optimizers):
            for group in wrapper.optimizer.param_groups:
                group["lr"] = 0.0  # or Adam would magnify the last bits of the atomic sums
        if not replayed:
            return [trainer.train_step(each, optimizers)["loss"].item() for each in batches]
        step = ReplayedStep(trainer, optimizers, insists=False)
        found = [step(each)["loss"].item() for each in batches]
        assert (step.replay is None) == (name.split("_")[0] in MATCHING_ON_THE_HOST)
        return found

    assert losses(replayed=True) == pytest.approx(losses(replayed=False), rel=1e-3)
