"""Every ATen op, forward and backward, through a dispatch mode.

This runs for each op of the program, so it does as little as it can: what an op's schema says is worked out once.
"""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from samebits.adapters.torch import broadcasts, tensors
from samebits.adapters.torch.lineage import FROM_MODEL, Lineage
from samebits.adapters.torch.tensors import digest_in_memory_order, dtype_names, has_memory, storage_of
from samebits.recorder.core import Recorder
from samebits.recorder.native import MASK, OpKind, Value
from samebits.recorder.settings import FILL_BYTE
from samebits.recorder.sites import Site

_WHAT = "some of PyTorch's ops"
_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
# What these find in their first argument does not matter, and may be junk.
_OVERWRITES = {"copy_", "fill_", "zero_", "uniform_", "normal_", "bernoulli_", "random_", "exponential_"}
_OVERWRITES |= {"cauchy_", "log_normal_", "geometric_", "_foreach_zero_", "_foreach_copy_"}
_IGNORED = {"set_", "resize_", "resize_as_", "record_stream", "is_pinned", "_pin_memory", "_unsafe_view"}
_IGNORED |= {"_local_scalar_dense", "is_same_size", "detach_", "t_", "squeeze_", "unsqueeze_", "as_strided_"}
# Their later results are workspaces and statistics that are not always written.
_FIRST_RESULT_ONLY = ("mkldnn_rnn_layer", "_cudnn_rnn", "native_batch_norm", "cudnn_batch_norm", "_embedding_bag")
_LARGE = 4 << 20  # bytes; the digest of an input this large is kept for as long as it is not written
_VIEW_NODES = 8  # how many views, which are not recorded, may come before the op that stands for them

_Tensor = torch.Tensor
_current_node = torch._C._current_autograd_node
_sequence_number = torch._C._autograd._get_sequence_nr


class _Schema:
    def __init__(self, op: Any) -> None:
        schema = op._schema
        namespace, _, self.name = schema.name.partition("::")
        name = self.name
        written = [i for i, a in enumerate(schema.arguments) if a.alias_info and a.alias_info.is_write]
        self.written = [(index, schema.arguments[index].name) for index in written]
        self.outs = {argument.name for argument in schema.arguments if argument.is_out}
        self.first_read = int(
            name in _OVERWRITES or name in _ALLOCATIONS or name.endswith("_like") or name.startswith("new_")
        )
        self.first_result_only = name in _FIRST_RESULT_ONLY
        self.elementwise = name in broadcasts.ELEMENTWISE
        self.kind = OpKind.ALLOCATION if name in _ALLOCATIONS else OpKind.KERNEL
        if name in ("lift_fresh", "lift_fresh_copy"):
            self.kind, self.first_read = OpKind.HOST_DATA, 1
        # A collective's results are not there yet when it returns: see training.py.
        elsewhere = "c10d" in namespace or namespace in ("profiler", "prim")
        self.ignored = self.kind is not OpKind.HOST_DATA and (op.is_view or name in _IGNORED or elsewhere)


class _Forward(threading.local):
    def __init__(self) -> None:
        self.mode: Any = None
        self.unsqueezed: dict[tuple[int, Any], None] = {}


def _flatten(arguments: Any, found: list[Any], numbers: list[Any]) -> None:
    for argument in arguments:
        if isinstance(argument, _Tensor):
            found.append(argument)
        elif type(argument) is float or type(argument) is int:
            numbers.append(argument if argument == argument else 0)  # a NaN hashes by its address
        elif isinstance(argument, list | tuple):
            _flatten(argument, found, numbers)


class OpRecorder:
    def __init__(self, recorder: Recorder, lineage: Lineage) -> None:
        self._recorder, self._lineage = recorder, lineage
        self._thread = _Forward()
        self._schemas: dict[int, _Schema] = {}
        self._forward_sites: dict[int, Site] = {}  # by the sequence number of the autograd node
        self._backward_sites: dict[tuple[str, Site], Site] = {}
        self._large: dict[int, tuple[weakref.ref[Any], int, int]] = {}  # by storage

    def install(self) -> None:
        recorder = self._recorder
        self._enter()
        recorder.on_thread_start.append(self._enter)
        recorder.on_thread_end.append(self._leave)
        recorder.on_finish.append(self._leave)

    def _enter(self) -> None:
        self._thread.mode = _Mode(self.dispatch)
        # Pushing it directly leaves alone the flags by which torch.compile would turn itself off.
        torch._C._push_on_torch_dispatch_stack(self._thread.mode)

    def _leave(self) -> bool:
        on_top = self._thread.mode is not None and _get_current_dispatch_mode() is self._thread.mode
        if on_top:
            torch._C._pop_torch_dispatch_stack(None)
        return on_top

    @contextmanager
    def suspended(self) -> Iterator[None]:
        left = self._leave()
        try:
            yield
        finally:
            if left:
                self._enter()

    def dispatch(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        schema = self._schemas.get(id(op))
        if schema is None:
            if not isinstance(op, torch._ops.OpOverload):
                return op(*args, **kwargs)
            schema = self._schemas[id(op)] = _Schema(op)
        if schema.ignored or self._recorder.context.muted:
            result = op(*args, **kwargs)
            if schema.name in ("unsqueeze", "set_") and has_memory(result):
                self._note_view(schema, result)
            return result
        try:
            before = self._before(schema, args, kwargs)
        except Exception as error:
            before = self._failed(schema, error)
        result = op(*args, **kwargs)
        if before:
            try:
                self._after(schema, args, kwargs, result, *before)
            except Exception as error:
                self._failed(schema, error)
        return result

    def _failed(self, schema: _Schema, error: Exception) -> Any:
        self._recorder.gap(_WHAT, f"the recorder failed at {schema.name}: {type(error).__name__}: {error}")

    def _note_view(self, schema: _Schema, view: Any) -> None:
        if schema.name == "set_":  # a tensor from another process, perhaps at an address that had marks
            self._lineage.marks.pop(storage_of(view), None)
            return
        unsqueezed = self._thread.unsqueezed
        unsqueezed[view.data_ptr(), view.shape] = None
        if len(unsqueezed) > 4:
            del unsqueezed[next(iter(unsqueezed))]

    def _site(self, name: str, node: Any) -> Site:
        sites = self._recorder.sites
        if node is None:
            site = sites.here(name)
            self._forward_sites.setdefault(_sequence_number() - 1, site)
            if len(self._forward_sites) > 1 << 17:
                self._forward_sites = dict(list(self._forward_sites.items())[1 << 16 :])
            return site
        number = node._sequence_nr()
        for candidate in range(number, number + _VIEW_NODES):
            if forward := self._forward_sites.get(candidate):
                site = self._backward_sites.get((name, forward)) or sites.at(name, forward.frames, forward.op)
                self._backward_sites[name, forward] = site
                return site
        return sites.here(name)

    def _before(self, schema: _Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        node = _current_node()
        site = self._site(schema.name, node)
        if not site.in_program:
            return None
        operands: list[Any] = []
        numbers: list[Any] = []
        _flatten(args[schema.first_read :], operands, numbers)
        if kwargs:
            _flatten([value for name, value in kwargs.items() if name not in schema.outs], operands, numbers)
        lineage = self._lineage
        inputs = []
        marks = 0
        for tensor in operands:
            if not has_memory(tensor):
                inputs.append(tensors.digest(tensor))
                continue
            storage = storage_of(tensor)
            marks |= lineage.marks.get(storage, 0) | tensor.requires_grad
            inputs.append(
                digest_in_memory_order(tensor) if tensor.nbytes < _LARGE else self._large_digest(tensor, storage)
            )
        if node is not None:
            marks = 0
        elif marks & FROM_MODEL:
            if marks & ~lineage.evaluated and not torch.is_grad_enabled():
                lineage.reached_evaluation(marks)
            if schema.elementwise and len(operands) >= 2:
                marks |= self._broadcast(site, operands[0], operands[1])
        lineage.drawn.marks = lineage.drawn.stream = 0
        return site, inputs, hash(tuple(numbers)), marks

    def _large_digest(self, tensor: Any, storage: int) -> int:
        version = 0 if tensor.is_inference() else tensor._version
        known = self._large.get(storage)
        if not known or known[0]() is not tensor or known[1] != version:
            known = self._large[storage] = weakref.ref(tensor), version, digest_in_memory_order(tensor)
        return known[2]

    def _broadcast(self, site: Site, left: Any, right: Any) -> int:
        shapes = has_memory(left) and has_memory(right) and broadcasts.crossed_shapes(left, right)
        if not shapes:
            return 0
        operands = [
            {
                "shape": shape,
                "batch_axis": 0,
                "trainable": bool(tensor.requires_grad or self._lineage.marks_of(tensor) & FROM_MODEL),
                "per_step": True,
                "axis_inserted": (tensor.data_ptr(), tuple(shape)) in self._thread.unsqueezed,
            }
            for tensor, shape in zip((left, right), shapes, strict=True)
        ]
        result = [
            max(sizes) for sizes in zip(*[[1] * (max(map(len, shapes)) - len(s)) + s for s in shapes], strict=True)
        ]
        fields = {"operands": operands, "result": result, "same_source": storage_of(left) == storage_of(right)}
        return self._lineage.mark_broadcast(site, fields)

    def _after(
        self, schema: _Schema, args: Any, kwargs: Any, result: Any, site: Site, inputs: list[int], host: int, marks: int
    ) -> None:
        outputs: list[Any] = []
        if isinstance(result, _Tensor):
            outputs.append(result)
        elif result is None:
            _flatten([args[i] if i < len(args) else kwargs.get(name) for i, name in schema.written], outputs, [])
        elif isinstance(result, list | tuple):
            _flatten(result[:1] if schema.first_result_only else result, outputs, [])
        recorder, lineage = self._recorder, self._lineage
        marks |= lineage.drawn.marks
        host = (host + lineage.drawn.stream) & MASK
        for tensor in outputs:
            if has_memory(tensor):
                if schema.kind is OpKind.ALLOCATION:
                    if not tensor.numel():
                        continue
                    if recorder.settings.fill_memory:
                        _fill(tensor)
                storage = storage_of(tensor)
                if schema.written:
                    self._large.pop(storage, None)
                    lineage.marks[storage] = lineage.marks.get(storage, 0) | marks
                else:
                    lineage.marks[storage] = marks
                value = Value(digest_in_memory_order(tensor), dtype_names[tensor.dtype], tensor.shape)
            else:
                value = tensors.value(tensor)
            device = "cpu" if tensor.is_cpu else str(tensor.device)
            recorder.trace.op(site, recorder.identity(site), inputs, value, schema.kind, device, host)


def _fill(tensor: Any) -> None:
    """Caching allocators hand out blocks that the C library's own filling never reaches."""
    storage = tensor.untyped_storage()
    if tensor.is_cpu:
        ctypes.memset(storage.data_ptr(), FILL_BYTE, storage.nbytes())
    else:
        storage.fill_(FILL_BYTE)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, dispatch: Any) -> None:
        super().__init__()
        self._dispatch = dispatch

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler into every process

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._dispatch(op, types, args, kwargs)
