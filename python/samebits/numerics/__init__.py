"""Reproducible numerics for PyTorch: the same bits on every x86 processor, for any thread count and in any batch.

docs/pytorch-numerics.md says what is covered. dispatch.py describes how ops are intercepted, and table.py how one is
added.
"""

import functools
import importlib
import pkgutil


@functools.cache
def enable() -> None:
    """From here on, in all threads of this process."""
    import torch

    from samebits.numerics import dispatch, ops

    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    dispatch.install()
    # Without these fused kernels, recurrent and transformer layers are composed of ops that are covered.
    torch.backends.mkldnn.enabled = False
    torch.backends.mha.set_fastpath_enabled(False)
