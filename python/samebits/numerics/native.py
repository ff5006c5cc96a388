"""The C++ arithmetic, set up to use PyTorch's tensors and threads."""

from pathlib import Path

import torch

from samebits.numerics.library import extension

__all__ = ["extension"]

extension.use_torch(torch, str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
# If PyTorch is limited to a narrower instruction set, limit our kernels too. That changes only their speed.
if torch.backends.cpu.get_cpu_capability() in ("AVX2", "DEFAULT"):
    extension.limit_simd("AVX2")
