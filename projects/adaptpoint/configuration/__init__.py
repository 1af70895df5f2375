"""Configs as data: composing them by name, overriding them, and telling two apart."""

from .composing import blank_config, dataset_config, read_config
from .origin import RunConfig, origin_of
from .overrides import Overrides
