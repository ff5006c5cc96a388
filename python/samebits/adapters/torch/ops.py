"""Every ATen op, forward and backward, through a dispatch mode.

This runs for each op of the program, so it makes as few calls as it can.
"""

import ctypes
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from samebits.adapters.torch import tensors
from samebits.adapters.torch.broadcasts import Broadcasts
from samebits.adapters.torch.buffers import Buffer
from samebits.adapters.torch.lineage import FROM_MODEL, Lineage
from samebits.adapters.torch.schemas import Schema
from samebits.adapters.torch.tensors import block_of, dtype_names, has_memory, storage_of
from samebits.recorder.core import Recorder
from samebits.recorder.native import MASK, OpKind, Value, digest_memory
from samebits.recorder.settings import FILL_BYTE
from samebits.recorder.sites import Site

_WHAT = "some of PyTorch's ops"
_LARGE = 4 << 20  # bytes
_SCRATCH = 1 << 16
_VIEW_NODES = 8  # how many views, which are not recorded, may come before the op that stands for them
_MOST_NODES = 1 << 17

_Tensor, _Parameter = torch.Tensor, torch.nn.Parameter
_current_node = torch._C._current_autograd_node
_sequence_number = torch._C._autograd._get_sequence_nr


class _Thread(threading.local):
    def __init__(self) -> None:
        self.mode: Any = None
        self.update: list[list[int]] | None = None  # the inputs of each parameter's update, while an optimizer steps


def _flatten(arguments: Any, found: list[Any], numbers: list[Any]) -> None:
    for argument in arguments:
        kind = type(argument)
        if kind is _Tensor:
            found.append(argument)
        elif kind is float or kind is int:
            numbers.append(argument if argument == argument else 0)  # a NaN hashes by its address
        elif kind is list or kind is tuple:
            _flatten(argument, found, numbers)
        elif issubclass(kind, _Tensor):
            found.append(argument)


class OpRecorder:
    def __init__(self, recorder: Recorder, lineage: Lineage) -> None:
        self._recorder, self._lineage = recorder, lineage
        self._thread = _Thread()
        self._broadcasts = Broadcasts(lineage)
        self._schemas: dict[int, Schema] = {}
        self._forward_sites: dict[int, Site] = {}  # by the sequence number of the autograd node
        self._backward_sites: dict[tuple[str, Site], Site] = {}
        # Inputs are not digested again where that is safe. Both are by storage. Data may be changed through NumPy,
        # where no op shows it, so `_computed` holds only what comes from the model, for one step: size, digest, marks.
        self._computed: dict[int, tuple[int, int, int]] = {}
        self._large: dict[int, tuple[weakref.ref[Any], int, int]] = {}
        self._buffers: dict[int, Buffer] = {}  # by storage

    def install(self) -> None:
        recorder = self._recorder
        self._enter()
        recorder.on_thread_start.append(self._enter)
        recorder.on_thread_end.append(self._leave)
        recorder.on_finish.append(self._leave)
        recorder.steps.on_step.append(self._on_step)

    def _enter(self) -> None:
        self._thread.mode = _Mode(self._dispatch)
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
            self._computed.clear()
            if left:
                self._enter()

    def begin_update(self, parameters: list[Any]) -> None:
        """An optimizer's elementwise ops, half of all ops and all on one line, become one op per parameter."""
        if self._leave():
            self._thread.update = [[self._digest(part) for part in (p, p.grad) if part is not None] for p in parameters]

    def end_update(self, site: Site, written: list[Value]) -> None:
        update, self._thread.update = self._thread.update, None
        if update is not None:
            self._enter()
            self._computed.clear()
            for inputs, value in zip(update, written, strict=True):
                self._recorder.trace.op(site, self._recorder.identity(site), inputs, value)

    def _digest(self, tensor: Any) -> int:
        block = block_of(tensor)
        known = block and self._computed.get(block[1])
        return (known if known and known[0] == tensor.nbytes else self._read(tensor))[1]

    def _on_step(self) -> None:
        self._computed.clear()

    def _dispatch(self, mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema = self._schemas.get(id(op))
        if schema is None:
            if not isinstance(op, torch._ops.OpOverload):
                return op(*args, **(kwargs or {}))
            schema = self._schemas[id(op)] = Schema(op)
        if schema.ignored or self._recorder.context.muted:
            result = schema.call(*args, **kwargs) if kwargs else schema.call(*args)
            if schema.noted:
                self._note(schema, result)
            return result
        kwargs = kwargs or {}
        before = None
        try:
            before = self._before(schema, args, kwargs)
        except Exception as error:
            self._failed(schema, error)
        result = schema.call(*args, **kwargs)
        if before:
            try:
                self._after(schema, args, kwargs, result, before)
            except Exception as error:
                self._failed(schema, error)
        return result

    def _failed(self, schema: Schema, error: Exception) -> None:
        self._recorder.gap(_WHAT, f"the recorder failed at {schema.name}: {type(error).__name__}: {error}")

    def _note(self, schema: Schema, result: Any) -> None:
        if schema.name != "unsqueeze":  # memory that was written elsewhere
            self._computed.clear()
            self._buffers.clear()
            if schema.name == "set_" and has_memory(result):
                self._lineage.marks.pop(storage_of(result), None)
        elif has_memory(result):
            self._broadcasts.unsqueezed(result)

    def _backward_site(self, name: str, node: Any) -> Site:
        number = node._sequence_nr()
        for candidate in range(number, number + _VIEW_NODES):
            if forward := self._forward_sites.get(candidate):
                site = self._backward_sites.get((name, forward))
                if site is None:
                    site = self._recorder.sites.at(name, forward.frames, forward.op)
                    self._backward_sites[name, forward] = site
                return site
        return self._recorder.sites.here(name)

    def _before(self, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        node = _current_node()
        if node is None:
            site = self._recorder.sites.here(schema.name, sys._getframe(1).f_back)
            self._forward_sites.setdefault(_sequence_number() - 1, site)
            if len(self._forward_sites) > _MOST_NODES:
                self._forward_sites = dict(list(self._forward_sites.items())[_MOST_NODES // 2 :])
        else:
            site = self._backward_site(schema.name, node)
        if not site.in_program:
            self._computed.clear()
            return None
        operands: list[Any] = []
        numbers: list[Any] = []
        _flatten(args[1:] if schema.first_read else args, operands, numbers)
        if kwargs:
            _flatten([value for name, value in kwargs.items() if name not in schema.outs], operands, numbers)
        lineage = self._lineage
        inputs = []
        marks = 0 if node is None else FROM_MODEL
        for tensor in operands:
            try:
                known = self._computed.get(tensor.data_ptr())
            except RuntimeError:
                known = None
            if known is None or known[0] != tensor.nbytes:
                known = self._read(tensor)
            inputs.append(known[1])
            if node is None:
                marks |= known[2]
        if node is None:
            if marks & FROM_MODEL and marks & ~lineage.evaluated and not torch.is_grad_enabled():
                lineage.reached_evaluation(marks)
            if schema.elementwise and len(operands) >= 2:
                marks |= self._broadcasts.examine(site, operands, marks)
        return site, inputs, hash(tuple(numbers)), marks

    def _read(self, tensor: Any) -> tuple[int, int, int]:
        block = block_of(tensor)
        if block is None:
            return 0, tensors.digest(tensor), 0
        storage, start, size = block
        digest = digest_memory(start, size) if 0 <= size < _LARGE else self._costly_digest(tensor, block)
        if buffer := self._buffers.get(storage):
            buffer.read(self._recorder, Value(digest, dtype_names[tensor.dtype], tuple(tensor.shape)))
        known = size, digest, self._lineage.marks.get(storage, 0) | (tensor.requires_grad or type(tensor) is _Parameter)
        if known[2] & FROM_MODEL and start == storage:
            self._computed[storage] = known
        return known

    def _costly_digest(self, tensor: Any, block: tuple[int, int, int]) -> int:
        """A whole dataset is an input of each op that picks a batch from it."""
        storage, start, size = block
        if tensor.nbytes < _LARGE:
            return tensors.digest(tensor)
        version = 0 if tensor.is_inference() else tensor._version
        known = self._large.get(storage)
        if not known or known[0]() is not tensor or known[1] != version:
            digest = digest_memory(start, size) if size >= 0 else tensors.digest(tensor)
            known = self._large[storage] = weakref.ref(tensor), version, digest
        return known[2]

    def _after(self, schema: Schema, args: Any, kwargs: Any, result: Any, before: Any) -> None:
        site, inputs, host, marks = before
        outputs = [result] if type(result) is _Tensor else _outputs(schema, args, kwargs, result)
        recorder, lineage, kind = self._recorder, self._lineage, schema.kind
        if drawn := lineage.drawn.latest:
            lineage.drawn.latest = None
            marks |= drawn.marks
            host += drawn.stream
        for tensor in outputs:
            block = block_of(tensor)
            if block is None:
                value: Any = tensors.value(tensor)
            else:
                storage, start, size = block
                if kind is OpKind.ALLOCATION and recorder.settings.fill_memory:
                    _fill(tensor)
                if kind is OpKind.ALLOCATION and site.frames[0].library and size > _SCRATCH:
                    digest = 0  # nearly always written at once, and slow to read since it is in no cache
                else:
                    digest = digest_memory(start, size) if size >= 0 else tensors.digest(tensor)
                value = digest, dtype_names[tensor.dtype], tensor.shape
                if schema.written:
                    self._large.pop(storage, None)
                    marks |= lineage.marks.get(storage, 0)
                lineage.marks[storage] = marks
                if kind is OpKind.ALLOCATION or storage in self._buffers:
                    self._follow_buffer(schema, site, block, digest)
                if marks & FROM_MODEL and start == storage:
                    self._computed[storage] = size, digest, marks
                else:
                    self._computed.pop(storage, None)
            device = "cpu" if tensor.is_cpu else str(tensor.device)
            recorder.trace.op(site, recorder.identity(site), inputs, value, kind, device, host & MASK)
        if schema.first_result_only:
            self._computed.clear()

    def _follow_buffer(self, schema: Schema, site: Site, block: tuple[int, int, int], digest: int) -> None:
        storage, _, size = block
        buffer = self._buffers.pop(storage, None)
        if schema.kind is OpKind.ALLOCATION and not site.frames[0].library:
            self._buffers[storage] = Buffer(site, size)
        elif buffer and schema.written and size != buffer.size:
            buffer.write(digest)
            self._buffers[storage] = buffer


def _outputs(schema: Schema, args: Any, kwargs: Any, result: Any) -> list[Any]:
    outputs: list[Any] = []
    if result is None:
        result = [args[index] if index < len(args) else kwargs.get(name) for index, name in schema.written]
    _flatten([result[0] if schema.first_result_only else result], outputs, [])
    return outputs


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
        self.__torch_dispatch__ = MethodType(dispatch, self)  # one Python call less for each op

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True
