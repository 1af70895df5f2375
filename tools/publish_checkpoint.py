"""Copy a checkpoint without what only resuming needs, and without the paths of its data.

python tools/publish_checkpoint.py work_dirs/<run>/epoch_N.pth OUT.pth
"""

import argparse

from adaptpoint.engine.checkpoint_format import model_weights, read_checkpoint, write_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("out")
    arguments = parser.parse_args()
    checkpoint = read_checkpoint(arguments.checkpoint)
    meta = checkpoint["meta"]
    for key in [key for key in meta["defaults"] if key.startswith("test_cfg.") or "_root" in key]:
        *parents, name = key.split(".")
        settings = meta["settings"]
        for parent in parents:
            settings = settings[parent]
        del settings[name]
        if (default := meta["defaults"].pop(key)) is not None:
            settings[name] = default
    write_checkpoint({"meta": meta, "state_dict": model_weights(checkpoint)}, arguments.out)


if __name__ == "__main__":
    main()
