"""Our kernels for PyTorch's ops, by subject. Each module here enters its own into the table when it is imported."""
