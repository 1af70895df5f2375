"""What a run shows people. mmengine's full log goes to the file."""

import os
import shlex
import time
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook

from ...configuration import origin_of
from ...datasets.foreign import metainfo_of
from ...evaluation.curves import is_share
from ...models import Restorer
from ...ops.backends import kernels_in_use
from ...progress import progress_bar, tell
from ..optim import each_wrapper
from .record import RunRecordHook

_CLASSES_SHOWN = 10


class ConsoleHook(Hook):
    """Introduces the run, shows a bar and one line for each epoch, and names the next command."""

    priority = "LOWEST"

    def __init__(self) -> None:
        self.has_trained = False
        self.line = ""  # of the last epoch, until its validation is in
        self.bar = progress_bar()

    def before_train(self, runner: Any) -> None:
        self.has_trained = True
        dataset = runner.train_dataloader.dataset
        sizes = {"training": len(dataset)}
        if runner.val_loop is not None:
            sizes["validation"] = len(runner.val_dataloader.dataset)
        if hasattr(runner.test_loop, "scoring"):
            sizes["test"] = len(runner.test_loop.scoring.clouds.names)
        tell(
            f"Training {origin_of(runner.cfg).name} for {runner.max_epochs} epochs with seed "
            f"{runner.seed}, in {_shown(runner.work_dir)}",
            _device_line(runner),
            _classes_line(metainfo_of(dataset)["classes"]),
            "Clouds: " + ", ".join(f"{count:,} {kind}" for kind, count in sizes.items()),
        )
        if _emulates_bfloat16(runner):
            tell("This CPU has no bfloat16, so training is many times faster without --amp")

    def before_train_epoch(self, runner: Any) -> None:
        self._finish_line()
        self.started, self.bar = time.perf_counter(), progress_bar()
        width = len(str(runner.max_epochs))
        self.title = f"Epoch {runner.epoch + 1:{width}}/{runner.max_epochs}"
        self.task = self.bar.add_task(self.title, total=len(runner.train_dataloader))
        if not self.bar.disable:
            self.bar.start()

    def after_train_iter(self, runner: Any, batch_idx: int, *args: Any, **options: Any) -> None:
        self.bar.advance(self.task)
        if self.end_of_epoch(runner.train_dataloader, batch_idx):
            self.close()

    def after_train_epoch(self, runner: Any) -> None:
        losses = runner.message_hub.log_scalars.get("train/loss")
        loss = f"  loss {losses.mean(len(runner.train_dataloader)):.3f}" if losses else ""
        self.line = f"{self.title}{loss}  {time.perf_counter() - self.started:.1f} s"
        if runner.val_loop is None:
            self._finish_line()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        for name, score in list((metrics or {}).items())[:1]:
            shown = f"{score:.1%}" if is_share(name) else f"{score:.4g}"
            self.line += f"  validation {name.replace('_', ' ')} {shown}"
        self._finish_line()

    def after_train(self, runner: Any) -> None:
        self._finish_line()

    def before_test(self, runner: Any) -> None:
        path = RunRecordHook.of(runner).checkpoint_path(runner)
        if path and not self.has_trained:
            tell(f"Scoring {_shown(path)}", _device_line(runner))
            if hasattr(runner.test_loop, "scoring"):
                tell(_classes_line(runner.test_loop.scoring.dataset.classes))

    def after_test(self, runner: Any) -> None:
        if isinstance(runner.model, Restorer):  # its loop names the next command
            return
        path = RunRecordHook.of(runner).checkpoint_path(runner)
        commands = [f"adaptpoint report {shlex.quote(_shown(runner.work_dir))} --out report"]
        if path and self.has_trained:
            flags = ""
            if getattr(runner.model, "segments", False):
                is_sole = len(metainfo_of(runner.train_dataloader.dataset)["classes"]) == 1
                flags = " --out labelled" if is_sole else " --category CLASS --out labelled"
            commands.insert(0, f"adaptpoint predict {shlex.quote(_shown(path))} FILE...{flags}")
        tell("Next:", *(f"  {command}" for command in commands))

    def close(self) -> None:
        """Take the bar down, as has to be done before an error is shown too."""
        if not self.bar.disable:
            self.bar.stop()

    def _finish_line(self) -> None:
        if self.line:
            tell(self.line.strip())
        self.line = ""


def _shown(path: Any) -> str:
    """From the current folder, if it lies under that."""
    absolute = Path(path).absolute()
    return os.path.relpath(absolute) if absolute.is_relative_to(Path.cwd()) else str(absolute)


def _device_line(runner: Any) -> str:
    device = next(runner.model.parameters()).device
    threads = torch.get_num_threads()
    name = f"CPU, {threads} thread" if threads == 1 else f"CPU, {threads} threads"
    if device.type != "cpu":
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    processes = f", in each of {runner.world_size} processes" if runner.world_size > 1 else ""
    return f"Device: {name}{processes}. Kernels: {kernels_in_use(device)}"


def _emulates_bfloat16(runner: Any) -> bool:
    return (
        next(runner.model.parameters()).is_cpu
        and torch.backends.cpu.get_cpu_capability() == "AVX2"
        and any(getattr(wrapper, "amp", False) for wrapper in each_wrapper(runner.optim_wrapper))
    )


def _classes_line(classes: Any) -> str:
    more = ", ..." if len(classes) > _CLASSES_SHOWN else ""
    return f"Classes ({len(classes)}): {', '.join(classes[:_CLASSES_SHOWN])}{more}"
