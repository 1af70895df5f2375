"""Pure batched functions on (B, N, 3) positions."""
