"""The C++ arithmetic, once it has been given PyTorch's tensors and threads."""

from pathlib import Path

import torch

from samebits.numerics.library import extension

__all__ = ["extension"]

extension.use_torch(torch, str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
# Where PyTorch is held to a narrower instruction set, so are these kernels. That changes only their speed.
if torch.backends.cpu.get_cpu_capability() in ("AVX2", "DEFAULT"):
    extension.limit_simd("AVX2")
