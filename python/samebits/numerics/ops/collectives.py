"""Sums across ranks, always in the order of the ranks.

Gloo's ring starts each part of a buffer at another rank, so a gradient's bits would depend on its place in its bucket.
Here one rank gathers the terms, adds them and broadcasts the result. With two ranks the order cannot matter.
"""

from typing import Any

import torch
from torch import Tensor, distributed

from samebits.numerics import primitives
from samebits.numerics.composing import require
from samebits.numerics.table import EXACT, kernel


def _group(boxed: Any) -> Any:
    return distributed.ProcessGroup.unbox(boxed)


def _reduce(tensors: list[Tensor], group: Any, boxed_op: Any) -> Any:
    """Returns the pending broadcast of the result, or EXACT if PyTorch's own collective will do."""
    op = distributed.ReduceOp.RedOpType(boxed_op.op())
    if group.size() <= 2 or op in (op.MIN, op.MAX) or not tensors[0].is_floating_point():
        return EXACT
    require(len(tensors) == 1 and op in (op.SUM, op.AVG, op.PRODUCT))
    own = tensors[0].contiguous()
    terms = [torch.empty_like(own) for _ in range(group.size())] if group.rank() == 0 else []
    group.gather(terms, own, 0).wait()
    if terms:
        total = primitives.widened(terms[0])
        for term in terms[1:]:
            total = total.mul_(term) if op == op.PRODUCT else total.add_(term)
        tensors[0].copy_(total / len(terms) if op == op.AVG else total)
    return group.broadcast(tensors[0], 0).boxed()


@kernel("c10d::allreduce_")
def all_reduce(tensors: list[Tensor], group: Any, op: Any, *_options: Any) -> Any:
    work = _reduce(tensors, _group(group), op)
    return work if work is EXACT else (tensors, work)


@kernel("c10d::reduce_")
def reduce(tensors: list[Tensor], group: Any, op: Any, *_options: Any) -> Any:
    """Every rank gets the result. PyTorch leaves the other ranks' tensors unspecified, so that is allowed."""
    return _reduce(tensors, _group(group), op)


@kernel("c10d::allreduce_coalesced_")
def all_reduce_several(_tensors: Any, group: Any, *_options: Any) -> Any:
    return EXACT if _group(group).size() <= 2 else NotImplemented


@kernel("c10d::reduce_scatter_", "c10d::_reduce_scatter_base_", "c10d::reduce_scatter_tensor_coalesced_")
def reduce_scatter(_outputs: Any, _inputs: Any, group: Any, *_options: Any) -> Any:
    return EXACT if _group(group).size() <= 2 else NotImplemented
