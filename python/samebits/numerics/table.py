"""The table of our kernels for PyTorch's ops.

A kernel takes the arguments of one overload of an ATen op, with the schema's defaults, and runs below autograd on
dense CPU tensors. The in-place and `out=` overloads with the same arguments are derived from it, unless they have
kernels of their own. An argument that the schema calls a tensor may arrive as a Python number.

Instead of a result, a kernel may return

- `EXACT`: PyTorch's own kernel runs, and is trusted for these arguments;
- `NotImplemented`: PyTorch's own kernel runs, and voids the promise if it takes or gives floating-point numbers.

An exception counts as `NotImplemented`, so bad arguments get PyTorch's own error. So a kernel must check whatever
PyTorch's would refuse.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Kernel = Callable[..., Any]
K = TypeVar("K", bound=Kernel)

EXACT = object()

KERNELS: dict[str, Kernel] = {}
COMPOSITES: dict[str, Kernel] = {}


def _registrar(table: dict[str, Kernel], overloads: tuple[str, ...]) -> Callable[[K], K]:
    def register(function: K) -> K:
        for overload in overloads:
            if table.setdefault(overload, function) is not function:
                raise ValueError(f"{overload} has two kernels")
        return function

    return register


def kernel(*overloads: str) -> Callable[[K], K]:
    """Registers a kernel for overloads such as "mm", "add.Tensor" or "c10d::reduce_", if the release has them."""
    return _registrar(KERNELS, overloads)


def composite(*overloads: str) -> Callable[[K], K]:
    """Like `kernel`, but above autograd, which differentiates the ops inside. It needs no backward kernel.

    `NotImplemented` leaves the call to PyTorch, whose kernels are watched as always.
    """
    return _registrar(COMPOSITES, overloads)
