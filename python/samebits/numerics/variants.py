"""Derives an op's in-place and `out=` kernels from its functional one."""

from collections.abc import Iterator
from typing import Any

import torch

from samebits.numerics.table import EXACT, Kernel


def schemas_of(name: str) -> list[Any]:
    """The dispatcher's overloads of an ATen op. TorchScript has others under the same names."""
    schemas = torch._C._jit_get_schemas_for_operator("aten::" + name)
    return [
        schema
        for schema in schemas
        if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
    ]


def overload_of(schema: Any) -> str:
    return f"{schema.name.removeprefix('aten::')}.{schema.overload_name}".rstrip(".")


def _inputs(schema: Any) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in schema.arguments if not argument.is_out]


def _in_place(functional: Kernel) -> Kernel:
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = functional(self, *args, **kwargs)
        if result is NotImplemented or result is EXACT:
            return result
        if result.shape != self.shape or not torch.can_cast(result.dtype, self.dtype):
            return NotImplemented
        return self.copy_(result)

    return run


def _may_cast(overload: str, result: torch.dtype, out: torch.dtype) -> bool:
    """Whether the result may be cast to `out`. Only pointwise ops do so: others refuse, or compute in that dtype."""
    name, _, variant = overload.partition(".")
    op = getattr(getattr(torch.ops.aten, name), variant or "default")
    return torch.Tag.pointwise in op.tags and bool(torch.can_cast(result, out))


def _into(overload: str, functional: Kernel, names: list[str]) -> Kernel:
    def run(*args: Any, **kwargs: Any) -> Any:
        outs = [kwargs.pop(name) for name in names]
        result = functional(*args, **kwargs)
        if result is NotImplemented or result is EXACT:
            return result
        parts = result if isinstance(result, tuple) else (result,)
        for part, out in zip(parts, outs, strict=True):
            if part.dtype is not out.dtype and not _may_cast(overload, part.dtype, out.dtype):
                return NotImplemented
        for part, out in zip(parts, outs, strict=True):
            (out if out.shape == part.shape else out.resize_(part.shape)).copy_(part)
        return tuple(outs) if len(outs) > 1 else outs[0]

    return run


def derived(overload: str, functional: Kernel) -> Iterator[tuple[str, Kernel]]:
    name = overload.partition(".")[0]
    if "::" in name:
        return
    siblings = schemas_of(name)
    own = next((schema for schema in siblings if overload_of(schema) == overload), None)
    if own is None or own.is_mutable:
        return
    inputs = _inputs(own)
    for schema in siblings:
        if (outs := [argument.name for argument in schema.arguments if argument.is_out]) and _inputs(schema) == inputs:
            yield overload_of(schema), _into(overload, functional, outs)
    for schema in schemas_of(name + "_"):
        if _inputs(schema) == inputs:
            yield overload_of(schema), _in_place(functional)
