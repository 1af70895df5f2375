"""One workload in a process of its own, so that its peak memory is its own. Prints a JSON line.

python -m benchmarks.workloads KIND NETWORK plain|ours DEVICE BATCH POINTS
"""

import json
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from adaptpoint.apis import load_config, score
from adaptpoint.engine.devices import keep_freed_pages
from adaptpoint.registry import MODELS
from adaptpoint.transforms import AppendHeight

from .plain import classifiers, networks, yardstick
from .timing import clouds, seconds

_PLAIN = {
    "pointnext": yardstick.PointNeXtS,
    "dgcnn": networks.DGCNN,
    "rpc": networks.RPC,
    "rscnn": classifiers.RSCNN,
    "paconv": classifiers.PAConv,
    "curvenet": classifiers.CurveNet,
    "simpleview": classifiers.SimpleView,
}


def _network(name: str, side: str) -> nn.Module:
    dataset = "scanobjectnn" if name == "pointnext" else "modelnet40"
    return (
        _PLAIN[name]()
        if side == "plain"
        else MODELS.build(load_config(f"plain_{name}_{dataset}").model)
    )


def _work(kind: str, name: str, side: str, cloud: Tensor) -> Callable[[], object]:
    labels = torch.arange(len(cloud), device=cloud.device) % 10
    if name == "adaptpoint":
        trainer = yardstick.Trainer(str(cloud.device))
        return lambda: trainer.step(cloud, labels)
    model = _network(name, side).to(cloud.device).train(kind == "step")
    if kind == "inference":
        return torch.no_grad()(lambda: model(cloud))
    if kind == "evaluation":
        return lambda: score(model, "synthetic", transforms=[AppendHeight()], batch_size=len(cloud))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(cloud), labels).backward()
        optimizer.step()

    return step


def main(kind: str, name: str, side: str, device: str, batch: str, points: str) -> None:
    if side == "ours":
        keep_freed_pages()  # as every command does
    cloud = clouds(int(batch), int(points)).to(device)
    work = _work(
        kind, name, side, AppendHeight()(cloud) if name in ("pointnext", "adaptpoint") else cloud
    )
    if kind == "evaluation":
        score(
            _network(name, side).to(device),
            "synthetic",
            transforms=[AppendHeight()],
            clean_only=True,
        )
        start = time.perf_counter()
        work()
        elapsed = time.perf_counter() - start
    else:
        elapsed = seconds(work, 1)
    print(
        json.dumps(
            {
                "seconds": elapsed,
                "gpu_gb": torch.cuda.max_memory_allocated() / 1e9 if cloud.is_cuda else None,
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
