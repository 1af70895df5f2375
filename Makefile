# The first use of any target makes .venv and installs into it.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint requirements/pinned.txt --editable
DEMO := work_dirs/demo

.PHONY: demo test lint benchmark gpu-check

demo: .venv/installed
	$(BIN)/adaptpoint train adaptpoint_pointnext_synthetic --work-dir $(DEMO)
	$(BIN)/adaptpoint show imitator $(DEMO)/epoch_8.pth --out $(DEMO)/imitated.png

test: .venv/installed-dev
	$(BIN)/python -m pytest -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed-benchmarks
	PATH="$(abspath $(BIN)):$$PATH" python -m benchmarks.speed

gpu-check: .venv/installed-dev .venv/installed-benchmarks
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m benchmarks.speed --device cuda adaptpoint_step networks searches augmentations segmentation attacks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(wildcard requirements/*.txt) | $(BIN)/python
	$(INSTALL) .
	@# mmengine's OpenCV needs libGL, which servers lack. The headless build does not.
	$(BIN)/python -c 'import cv2' 2>/dev/null || { $(BIN)/python -m pip uninstall --yes opencv-python \
		&& $(BIN)/python -m pip install --force-reinstall --no-deps opencv-python-headless; }
	touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) ".[$*]"
	touch $@
