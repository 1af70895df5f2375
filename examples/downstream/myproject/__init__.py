"""A separate package that adds a backbone, a learned augmenter, a corruption and a metric."""

from pathlib import Path

from adaptpoint import catalog

from . import deepsets, fog, stretcher, top_two

catalog.add_words(Path(__file__).parent / "configs")
