"""Our kernels for PyTorch's ops, by subject. Importing a module registers its kernels in the table."""
