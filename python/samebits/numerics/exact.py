"""PyTorch's own CPU kernels that give the same bits on every processor, for any number of threads.

They move, compare or round values, or make one IEEE 754 operation for each result. A name stands for all its overloads,
in place too. These ops are not intercepted, so they cost nothing.
"""

_MEMORY = """
    _efficientzerotensor _local_scalar_dense _reshape_alias _stack as_strided cat channel_shuffle empty empty_strided
    eye fill flip from_file im2col is_set_to narrow_copy native_channel_shuffle pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d reflection_pad3d repeat_interleave replication_pad1d replication_pad2d
    replication_pad3d resize roll set tril tril_indices triu triu_indices unfold view zero
"""
_SELECTION = """
    _cummax_helper _cummin_helper argmax argmin bucketize gather index index_fill index_select isin kthvalue masked_fill
    masked_scatter masked_select median mode nanmedian nonzero nonzero_static searchsorted take topk where
    _unique _unique2 unique_consecutive unique_dim unique_dim_consecutive
    adaptive_max_pool2d adaptive_max_pool3d max_pool2d_with_indices max_pool3d_with_indices
"""
# One thread adds up each plane, in the order of the outputs.
_POOLING_GRADIENTS = """
    adaptive_max_pool2d_backward adaptive_max_pool3d_backward max_pool2d_with_indices_backward
    max_pool3d_with_indices_backward
"""
_COMPARISONS = """
    _assert_async _functional_assert_async _fused_sdp_choice all any count_nonzero eq equal ge gt heaviside isnan
    isneginf isposinf le logical_and logical_not logical_or logical_xor lt ne sign signbit
"""
_INTEGERS = """
    __ilshift__ __irshift__ __lshift__ __rshift__ bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor gcd lcm random randperm _int_mm
"""
_ONE_OPERATION = """
    abs ceil copysign div floor frac frexp mul nan_to_num neg nextafter reciprocal sgn trunc
    clamp_max clamp_min hardshrink hardshrink_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward relu
    softshrink_backward threshold threshold_backward _prelu_kernel _prelu_kernel_backward
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""

EXACT_OPS = frozenset((_MEMORY + _SELECTION + _POOLING_GRADIENTS + _COMPARISONS + _INTEGERS + _ONE_OPERATION).split())


def is_exact(name: str) -> bool:
    return name in EXACT_OPS or name.removesuffix("_") in EXACT_OPS
