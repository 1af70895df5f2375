"""Loads the weights of published checkpoints into our networks.

Each backbone describes its layouts in its `published_layouts`, with the rules from here.
"""

from .loading import load_published
from .rules import Layout, Rule
