"""Records every ATen op, forward and backward, with the digests of its inputs and results.

A TorchDispatchMode sees the ops of each thread. It runs for every op, so its body is in C++ (OpDispatcher in
python/native/torch_ops.cpp), which calls OpRecorder only for rare cases: large inputs, tensors on a device, buffers
that the user fills, and failures. schemas.py says what to record of each op. Views compute nothing and are left out.

The dispatcher caches digests, so that one op's result is not hashed again as the next op's input. That holds only while
every write goes through the mode. Whatever writes memory unseen, such as compiled code, a collective or an optimizer
step with the mode off, must be followed by `forget`.

A tensor on a device is digested there, without waiting. Until the digest is read back, a *token* takes its place (see
device_digests.py). Ops also pass on the marks of lineage.py.
"""

import ctypes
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
from samebits.adapters.torch.device_digests import Batches, Started
from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.schemas import Schema
from samebits.adapters.torch.tensors import dtype_names, has_memory, storage_of
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function
from samebits.recorder.native import OpKind, Value, extension
from samebits.recorder.settings import FILL_BYTE
from samebits.recorder.sites import Site

_WHAT = "some of PyTorch's ops"


class _Thread(threading.local):
    def __init__(self) -> None:
        self.mode: Any = None
        self.update: list[list[int]] | None = None  # the inputs of each parameter's update, while an optimizer steps


class OpRecorder:
    def __init__(self, recorder: Recorder, lineage: Lineage) -> None:
        self.recorder, self.lineage = recorder, lineage
        self.broadcasts = Broadcasts(lineage)
        # Both are keyed by storage. A large input is digested again only when its version has changed.
        self.large: dict[int, tuple[weakref.ref[Any], int, int]] = {}
        self.buffers: dict[int, Buffer] = {}
        self.batches = Batches(recorder, tensors.read_back)
        self.batches.on_settled.append(self._forget_tokens)
        self._thread = _Thread()
        self._dispatcher = extension.OpDispatcher(self, tensors.reader, torch)
        self._dispatch: Function = self._dispatcher.dispatch

    def install(self) -> None:
        recorder = self.recorder
        self._enter()
        recorder.on_thread_start.append(self._enter)
        recorder.on_thread_end.append(self._leave)
        recorder.on_finish.append(self._leave)
        recorder.steps.on_step.append(self._dispatcher.forget)

    def forget(self) -> None:
        """Drops the cached digests. Call it after memory was written without the dispatch mode seeing it."""
        self._dispatcher.forget()
        self.large.clear()

    def _forget_tokens(self, known: dict[int, int]) -> None:
        self._dispatcher.forget()
        for storage, (tensor, version, digest) in list(self.large.items()):
            if digest in known:
                self.large[storage] = tensor, version, known[digest]

    def _enter(self) -> None:
        self._thread.mode = _Mode(self._dispatch)
        # Pushed directly, because entering the mode would set flags that make torch.compile fall back to eager.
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
            self._dispatcher.forget()
            if left:
                self._enter()

    def begin_update(self, parameters: list[Any]) -> None:
        """Turns op recording off for an optimizer step, which `end_update` records as one op per parameter.

        The step's elementwise ops would be half of all ops, and they all belong to one line.
        """
        if self._leave():
            digest = self._dispatcher.digest
            self._thread.update = []  # set first, so that end_update re-enters the mode even if a digest fails
            self._thread.update = [[digest(part) for part in (p, p.grad) if part is not None] for p in parameters]

    def end_update(self, site: Site, written: list[Value]) -> None:
        update, self._thread.update = self._thread.update, None
        if update is not None:
            self._enter()
            self._dispatcher.forget()
            for inputs, value in zip(update, written, strict=False):
                self.recorder.trace.op(site, self.recorder.identity(site), inputs, value)

    # OpDispatcher calls the methods below from C++.

    def digest_elsewhere(self, tensor: Any, size: int = -1) -> int:
        """Digests a tensor that the C++ code cannot read. For one on a device, it may return a token."""
        begun = tensors.begin_digest(tensor, size)
        return self.batches.token(begun) if isinstance(begun, Started) else begun

    def value_elsewhere(self, tensor: Any) -> Value:
        return tensors.with_digest(tensor, self.digest_elsewhere(tensor))

    def await_copy(self, args: tuple[Any, ...], result: Any) -> None:
        """Waits for a non-blocking copy to the host, which may still be under way when its op returns."""
        if result.is_cpu:
            for device in {one.device for one in values.arrays_in(args) if has_memory(one) and not one.is_cpu}:
                torch.get_device_module(device).current_stream(device).synchronize()

    def schema_of(self, op: Any) -> Schema | None:
        return Schema(op) if isinstance(op, torch._ops.OpOverload) else None

    def failed(self, op: object, error: Exception) -> None:
        self.recorder.gap(_WHAT, f"the recorder failed at {op}: {type(error).__name__}: {error}")

    def note(self, schema: Schema, result: Any) -> None:
        if schema.name != "unsqueeze":  # a collective or set_, which changes memory unseen
            self._dispatcher.forget()
            self.buffers.clear()
            if schema.name == "set_" and has_memory(result):
                self.lineage.marks.pop(storage_of(result), None)
        elif has_memory(result):
            self.broadcasts.unsqueezed(result)

    def backward_site(self, name: str, forward: Site) -> Site:
        return self.recorder.sites.at(name, forward.frames, forward.op)

    def digest_large(self, tensor: Any, block: tuple[int, int, int]) -> int:
        """Digests a large input, with a cache: a whole dataset is an input of every op that picks a batch from it."""
        storage, _, size = block
        version = 0 if tensor.is_inference() else tensor._version
        known = self.large.get(storage)
        if not known or known[0]() is not tensor or known[1] != version:
            known = self.large[storage] = weakref.ref(tensor), version, self.digest_elsewhere(tensor, size)
        return known[2]

    def read_buffer(self, buffer: Buffer, tensor: Any, digest: int) -> None:
        buffer.read(self.recorder, Value(digest, dtype_names[tensor.dtype], tuple(tensor.shape)))

    def follow_buffer(self, schema: Schema, site: Site, block: tuple[int, int, int], digest: int) -> None:
        storage, _, size = block
        buffer = self.buffers.pop(storage, None)
        if schema.kind is OpKind.ALLOCATION and not site.frames[0].library:
            self.buffers[storage] = Buffer(site, size)
        elif buffer and schema.written and size != buffer.size:
            buffer.write(self.batches.resolve(digest))
            self.buffers[storage] = buffer

    def fill(self, tensor: Any) -> None:
        """Fills a new tensor with FILL_BYTE. Caching allocators reuse blocks, which malloc's own filling misses."""
        storage = tensor.untyped_storage()
        if tensor.is_cpu:
            ctypes.memset(storage.data_ptr(), FILL_BYTE, storage.nbytes())
        else:
            storage.fill_(FILL_BYTE)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, dispatch: Any) -> None:
        super().__init__()
        self.__torch_dispatch__ = MethodType(dispatch, self)  # avoids a Python frame for each op

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True
