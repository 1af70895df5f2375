"""No run loses its weights or its result, and a report averages nothing but seeds."""

import json
import re

import filelock
import pytest
import torch

from adaptpoint import apis
from helpers import TINY_PLAIN, as_flags, refusal, results_in, run, stored, tiny_config

NAME = "plain_pointnext_synthetic"
TRAIN = ["train", NAME, "--epochs", 2, "--clean-only", *as_flags(TINY_PLAIN)]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(*paths):
    """Each row's name and its number of runs."""
    found = re.findall(r"^\| (.+?) +\| +(\d+) \|", apis.report(paths), re.M)
    return {
        name.replace("\\", "").removeprefix(NAME).replace(" + clean only", ""): int(runs)
        for name, runs in found
    }


@pytest.mark.parametrize("flags", [[], ["--work-dir", "work_dirs/one"]])
def test_seeds_in_turn_all_keep_their_weights_and_make_one_row(tmp_path, flags):
    for seed in range(3):
        run(*TRAIN, "--seed", seed, *flags)
    seeds = {path.parent: stored(path)["meta"]["seed"] for path in tmp_path.rglob("epoch_*.pth")}
    assert sorted(seeds.values()) == [0, 1, 2] and rows("work_dirs") == {"": 3}


def test_another_seed_never_resumes_a_run(tmp_path, capsys):
    run(*TRAIN, "--seed", 2)
    run(*TRAIN, "--seed", 7, "--resume")
    assert results_in(tmp_path / f"work_dirs/{NAME}_seed7")["seed"] == 7
    line = refusal(capsys, *TRAIN, "--seed", 7, "--resume", "--work-dir", f"work_dirs/{NAME}_seed2")
    assert "seed is 2, not 7" in line


def test_a_folder_in_use_is_left_alone(tmp_path, capsys):
    run(*TRAIN, "--work-dir", "first")
    with filelock.FileLock(tmp_path / "busy/.lock"):
        assert "busy: another run is using it" in refusal(capsys, *TRAIN, "--work-dir", "busy")
        assert [path.name for path in (tmp_path / "busy").iterdir()] == [".lock"]
        run("test", "first/epoch_2.pth", "--clean-only", "--work-dir", "busy")
        assert not (tmp_path / "busy/results.json").exists()
    run(*TRAIN, "--work-dir", "busy")


def test_the_lock_is_held_for_all_of_a_run(tmp_path):
    cfg, attempts = tiny_config("plain", tmp_path, options={"test_cfg.clean_only": True}), []

    def intrude(batch):
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(tmp_path / ".lock", timeout=0).acquire()
        return attempts.append(1) or batch

    cfg.data_preprocessor.front_end = [intrude]
    apis.train(cfg)
    assert len(attempts) >= 4  # a rehearsal, two steps, finishing and the test set


def test_later_scoring_leaves_a_runs_own_files_and_gets_its_own_row(tmp_path):
    run(*TRAIN, "--work-dir", "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir() if path.is_file()}
    for checkpoint, flags in (("epoch_1", []), ("epoch_2", []), ("epoch_2", ["--tta"])):
        run("test", NAME, f"run/{checkpoint}.pth", "--clean-only", "--work-dir", "run", *flags)
    assert before == {path: path.read_bytes() for path in before}
    assert rows("run") == {"": 1, " + epoch 1 of 2": 1, " + 12 votes": 1}


def test_runs_that_differ_in_more_than_their_seed_are_named_by_what_differs(tmp_path):
    variants = [
        {"train_dataloader.num_workers": 0, "default_hooks.logger.interval": 1},
        {"custom_hooks": [dict(type="NormMomentumHook", step_size=1)]},
        {"auto_scale_lr.enable": True},
        {},
    ]
    for seed, options in enumerate(variants):
        apis.train(
            tiny_config(
                "plain", tmp_path / str(seed), 8, options | {"test_cfg.clean_only": True}, seed=seed
            )
        )
    assert (
        rows("0", "1", "2", "3")
        == rows("3", "2", "1", "0")
        == {
            " (auto_scale_lr.enable=False, custom_hooks=default)": 2,
            " (auto_scale_lr.enable=False, custom_hooks=[NormMomentumHook(step_size=1)])": 1,
            " (auto_scale_lr.enable=True, custom_hooks=default)": 1,
        }
    )


@pytest.mark.parametrize(
    "damage",
    [
        {"classes": None},
        {"test_time": 3},
        {"CE": {"scale": "a"}},
        {"baseline": {"a": 1}},
        {"other_protocols": {"crop": 1}},
        {"clean_details": {"confusion": [[1], 2]}},
    ],
)
def test_a_damaged_results_file_gets_one_line(tmp_path, capsys, damage):
    results = dict(
        format_version=2,
        samples=1,
        clean=1,
        corruptions={},
        protocol="full",
        suite="generated",
        suite_identity="a",
    )
    (tmp_path / "a.json").write_text(json.dumps(results | damage))
    assert f"a.json: its {next(iter(damage))!r} is damaged" in refusal(
        capsys, "report", "a.json", "--out", "report"
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="would train on the GPU")
@pytest.mark.parametrize(
    ("capability", "flags", "is_told"),
    [("AVX2", ["--amp"], True), ("AVX2", [], False), ("AVX512", ["--amp"], False)],
)
def test_a_run_says_when_amp_slows_it(capability, flags, is_told, capsys, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    run(*TRAIN, *flags)
    assert ("faster without --amp" in capsys.readouterr().out) == is_told


def test_the_console_is_short_and_the_file_has_the_full_log(tmp_path, capsys):
    run("train", NAME, "--epochs", 2, "--work-dir", "my run", *as_flags(TINY_PLAIN))
    printed = capsys.readouterr().out
    assert re.match(
        rf"Training {NAME} for 2 epochs with seed 0, in my run\nDevice: .*Kernels: \w+.*\n"
        r"Classes \(10\): airplane.*\nClouds: 10 training, 10 test\n"
        r"Epoch 1/2  loss \d\.\d+  [\d.]+ s\nEpoch 2/2.*\n\nbuilt-in shapes",
        printed,
    )
    assert re.search(r"5 +mean\n", printed) and "mmengine" not in printed  # no empty CE columns
    assert "Next:\n  adaptpoint predict 'my run/epoch_2.pth' FILE...\n" in printed
    log = next(tmp_path.glob("my run/*/*.log")).read_text()
    assert "Hooks will be executed" in log and "Epoch(train)" in log and "dropout_local" in log
