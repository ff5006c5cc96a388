"""What the recorder needs to know about an op, worked out once from its schema."""

from typing import Any

from samebits.adapters.torch import broadcasts
from samebits.recorder.native import OpKind

_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
# These ops overwrite their first argument, so its old contents are no input and may be uninitialized.
_OVERWRITES = {"copy_", "fill_", "zero_", "uniform_", "normal_", "bernoulli_", "random_", "exponential_"}
_OVERWRITES |= {"cauchy_", "log_normal_", "geometric_", "_foreach_zero_", "_foreach_copy_"}
_COMPUTE_NOTHING = {"set_", "resize_", "resize_as_", "record_stream", "is_pinned", "_pin_memory", "_unsafe_view"}
_COMPUTE_NOTHING |= {"_local_scalar_dense", "is_same_size", "detach_", "t_", "squeeze_", "unsqueeze_", "as_strided_"}
# These ops' later results are workspaces and statistics that are not always written.
_FIRST_RESULT_ONLY = {"mkldnn_rnn_layer", "_cudnn_rnn", "native_batch_norm", "cudnn_batch_norm", "_embedding_bag"}
_FIRST_RESULT_ONLY |= {f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")}
_FIRST_RESULT_ONLY |= {f"_{kind}_attention_forward" for kind in ("flash", "efficient", "cudnn")}
# The argument names under which the backward ops receive those results.
_NOT_ALWAYS_WRITTEN = {"philox_seed", "philox_offset", "rng_state", "unused", "logsumexp", "reserve", "reserveSpace"}
_NOT_ALWAYS_WRITTEN |= {"workspace"}


class Schema:
    def __init__(self, op: Any) -> None:
        arguments = op._schema.arguments
        namespace, _, name = op._schema.name.partition("::")
        self.op = op
        self.name: str = name
        self.call = op._op
        self.written = [(i, a.name) for i, a in enumerate(arguments) if a.alias_info and a.alias_info.is_write]
        self.outs = {argument.name for argument in arguments if argument.is_out}
        self.first_result_only = name in _FIRST_RESULT_ONLY
        self.unread = sum(1 << at for at, one in enumerate(arguments) if one.name in _NOT_ALWAYS_WRITTEN)  # a bit mask
        self.elementwise = name in broadcasts.ELEMENTWISE
        self.may_not_block = any(argument.name == "non_blocking" for argument in arguments)
        self.kind = OpKind.KERNEL
        if name in _ALLOCATIONS:
            self.kind = OpKind.ALLOCATION
        elif name in ("lift_fresh", "lift_fresh_copy"):
            self.kind = OpKind.HOST_DATA
        only_shape = name.endswith("_like") or name.startswith("new_")
        self.first_read = int(name in _OVERWRITES or only_shape or self.kind is not OpKind.KERNEL)
        # A collective returns before its results are written.
        self.collective = "c10d" in namespace
        elsewhere = self.collective or namespace in ("profiler", "prim")
        self.ignored = self.kind is not OpKind.HOST_DATA and (op.is_view or name in _COMPUTE_NOTHING or elsewhere)
        self.noted = self.collective or name in ("unsqueeze", "set_")

    def results(self, args: Any, kwargs: dict[str, Any] | None, returned: Any) -> list[Any]:
        """The values that a call computed: what it returned, or else the arguments that it wrote."""
        if returned is None:
            returned = [args[index] if index < len(args) else (kwargs or {}).get(name) for index, name in self.written]
        return [returned[0] if self.first_result_only else returned]
