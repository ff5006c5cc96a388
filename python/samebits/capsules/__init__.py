"""One-op reproducers for PyTorch."""
