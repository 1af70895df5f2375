"""Speed and robustness measurements. Run them from the repository's root, as modules."""
