"""PyTorch's own CPU kernels that give the same bits on every processor, for any number of threads.

They move, compare or round values, or make one IEEE 754 operation for each result. A name covers all its overloads and
its in-place form, except those that have a kernel of ours. These ops are not intercepted, so they cost nothing.
"""

_MEMORY = """
    _efficientzerotensor _local_scalar_dense _reshape_alias _stack as_strided cat channel_shuffle empty empty_strided
    eye fill flip from_file im2col is_set_to lu_unpack narrow_copy native_channel_shuffle pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d reflection_pad3d repeat_interleave replication_pad1d replication_pad2d
    replication_pad3d resize roll scatter set tril tril_indices triu triu_indices unfold view zero
"""
_SELECTION = """
    _cummax_helper _cummin_helper argmax argmin bucketize clamp clamp_max clamp_min gather index index_fill index_select
    isin kthvalue masked_fill masked_scatter masked_select max median min mode nanmedian nonzero nonzero_static
    searchsorted take topk where _unique _unique2 unique_consecutive unique_dim unique_dim_consecutive
    adaptive_max_pool2d adaptive_max_pool3d max_pool2d_with_indices max_pool3d_with_indices
    fractional_max_pool2d fractional_max_pool3d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
"""
# One thread adds up each result, in a plain loop.
_PLAIN_SUMS = """
    bincount col2im histc unfold_backward
    adaptive_max_pool2d_backward adaptive_max_pool3d_backward
    fractional_max_pool2d_backward fractional_max_pool3d_backward
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
    upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward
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
    abs ceil copysign div floor floor_divide frac frexp mul nan_to_num neg nextafter reciprocal round sgn
    trunc hardshrink hardshrink_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward relu
    softshrink_backward threshold threshold_backward _prelu_kernel _prelu_kernel_backward
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""
# These call other ops for all their arithmetic.
_COMPOSED = """
    native_dropout native_dropout_backward
"""

EXACT_OPS = frozenset(
    (_MEMORY + _SELECTION + _PLAIN_SUMS + _COMPARISONS + _INTEGERS + _ONE_OPERATION + _COMPOSED).split()
)


def is_exact(name: str) -> bool:
    return name in EXACT_OPS or name.removesuffix("_") in EXACT_OPS
