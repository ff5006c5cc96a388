"""The extension of python/native/numerics. The headers of ops/nn describe its kernels, which write into their first
arguments, and raise RuntimeError for shapes and types that do not fit."""

from collections.abc import Sequence
from typing import TypeAlias

from torch import Tensor

_Optional: TypeAlias = Tensor | None
_Sliding: TypeAlias = tuple[Sequence[int], Sequence[int], Sequence[int], int]  # stride, padding, dilation, groups
_Windows: TypeAlias = Sequence[Sequence[tuple[int, int, int]]]  # for each axis: begin, end and divisor

def use_torch(torch: object, library: str, /) -> None: ...
def watch_calls(function: object, before: object, /) -> None: ...
def limit_simd(widest: str | None, /) -> str: ...
def apply(formula: str, out: Tensor, operands: Sequence[Tensor | float], /) -> None: ...
def sum(out: Tensor, x: Tensor, outer: int, length: int, inner: int, /) -> None: ...
def scan(out: Tensor, x: Tensor, outer: int, length: int, inner: int, multiplies: bool, /) -> None: ...
def matmul(out: Tensor, a: Tensor, b: Tensor, bias: _Optional, /) -> None: ...
def add_rows(out: Tensor, indices: Tensor, updates: Tensor, /) -> None: ...
def draw(distribution: str, out: Tensor, key: int, high: int, probability: float, /) -> None: ...
def softmax(out: Tensor, x: Tensor, length: int, kind: int, /) -> None: ...
def softmax_backward(out: Tensor, gradient: Tensor, y: Tensor, length: int, logarithm: bool, /) -> None: ...
def attention(
    out: Tensor,
    log_totals: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: _Optional,
    causal: bool,
    scale: float,
    /,
) -> None: ...
def attention_backward(
    query_gradient: Tensor,
    key_gradient: Tensor,
    value_gradient: Tensor,
    gradient: Tensor,
    out: Tensor,
    log_totals: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: _Optional,
    causal: bool,
    scale: float,
    /,
) -> None: ...
def layer_norm(
    out: Tensor,
    mean: Tensor,
    inverse: Tensor,
    x: Tensor,
    weight: _Optional,
    bias: _Optional,
    length: int,
    epsilon: float,
    /,
) -> None: ...
def layer_norm_backward(
    x_gradient: _Optional,
    weight_gradient: _Optional,
    bias_gradient: _Optional,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: _Optional,
    length: int,
    /,
) -> None: ...
def group_norm(
    out: Tensor,
    mean: Tensor,
    inverse: Tensor,
    x: Tensor,
    weight: _Optional,
    bias: _Optional,
    groups: int,
    epsilon: float,
    /,
) -> None: ...
def group_norm_backward(
    x_gradient: _Optional,
    weight_gradients: Tensor,
    bias_gradients: Tensor,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: _Optional,
    groups: int,
    /,
) -> None: ...
def batch_norm(
    out: Tensor,
    mean: Tensor,
    inverse: Tensor,
    x: Tensor,
    weight: _Optional,
    bias: _Optional,
    running_mean: _Optional,
    running_variance: _Optional,
    training: bool,
    momentum: float,
    epsilon: float,
    /,
) -> None: ...
def batch_norm_backward(
    x_gradient: _Optional,
    weight_gradient: Tensor,
    bias_gradient: Tensor,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: _Optional,
    training: bool,
    /,
) -> None: ...
def convolve(y: Tensor, x: Tensor, weight: Tensor, bias: _Optional, sliding: _Sliding, /) -> None: ...
def convolve_transposed(x: Tensor, y: Tensor, weight: Tensor, bias: _Optional, sliding: _Sliding, /) -> None: ...
def convolve_for_weight(weight: Tensor, x: Tensor, y: Tensor, sliding: _Sliding, /) -> None: ...
def average_pool(y: Tensor, x: Tensor, windows: _Windows, /) -> None: ...
def average_pool_backward(x: Tensor, y: Tensor, windows: _Windows, /) -> None: ...
