"""Loading a config and applying the usual overrides."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..configuration import Overrides, RunConfig, blank_config, read_config
from ..geometry.inputs import Inputs, checked_inputs
from ..io.files import PathLike


def load_config(
    config: PathLike | None,
    *,
    data_root: PathLike | None = None,
    corrupted_root: PathLike | None = None,
    up_axis: str | None = None,
    columns: str | None = None,
    inputs: Inputs = None,
    label_field: str | None = None,
    parts: Sequence[str] | Mapping[Any, str] | None = None,
    ignore_labels: Sequence[str | int] | None = None,
    work_dir: PathLike | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    amp: bool = False,
    tta: bool = False,
    defenses: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
) -> RunConfig:
    """Read a config, and remember what was asked for on top of it.

    Args:
        config: A file, or a name such as "adaptpoint_pointnext_modelnet40". None stands for the
            settings of whichever checkpoint `test`, `attack` or `show` is given.
        data_root: The folder of every loader's dataset.
        corrupted_root: The folder of a corrupted suite. Without one a suite is generated.
        up_axis: "x", "y" or "z", of a folder's scans.
        columns: For a folder's files that do not name x, y and z, such as "_,x,y,z".
        inputs: What the network gets besides positions: any of "size", "intensity", "color" and
            "normals".
        label_field: For a folder of part-labelled scans, the field that holds the labels.
        parts: The part that each label stands for, such as `{2: "ground", 5: "crown"}`.
        ignore_labels: Those whose points are neither trained on nor scored.
        work_dir: By default `work_dirs/<config>`, with `_seed<seed>` for a seed other than 0.
        epochs: Rescales every schedule to so many.
        seed: The run's.
        amp: Whether to train in bfloat16.
        tta: Whether scoring votes over turns about the up axis.
        defenses: What to put in front of the model in scoring: "srs", "sor", or with its
            network's checkpoint "dup-net=W", "sor-ae=W" or "if-defense=W".
        options: Any other settings by their dotted keys, such as `{"model.backbone.width": 16}`.
    """

    def text(path: PathLike | None) -> str | None:
        return None if path is None else os.fspath(path)

    if isinstance(parts, Mapping):  # a config's keys have to be names
        parts = [f"{label}={name}" for label, name in parts.items()]
    overrides = Overrides(
        data_root=text(data_root),
        corrupted_root=text(corrupted_root),
        up_axis=up_axis,
        columns=columns,
        inputs=checked_inputs(inputs),
        label_field=label_field,
        parts=parts,
        ignore_labels=ignore_labels,
        work_dir=text(work_dir),
        epochs=epochs,
        seed=seed,
        amp=amp,
        tta=tta,
        defenses=tuple(defenses),
        options=dict(options or {}),
    )
    return blank_config(overrides) if config is None else read_config(config).overridden(overrides)
