"""Calls the program's model without side effects: nothing is printed, written, drawn or recorded.

A dispatch mode sees each op of such a call. It refuses writes to the program's tensors, gives dropout and noise
constant values, and can run the call in another precision without converting the model.
"""

import _random
import functools
import logging
import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from types import MethodType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import samebits
from samebits.adapters.torch.batches.snapshot import Path, Snapshot, is_tensor, tensors_in
from samebits.adapters.torch.draws import get_state, set_state
from samebits.adapters.torch.schemas import Schema
from samebits.adapters.torch.tensors import has_memory
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, untraced

Observer = Callable[[Schema, tuple[Any, ...], Any], None]

# Draws are filled with these constants, so that a row's noise does not depend on the batch.
_CONSTANT_DRAWS = {"bernoulli": 1.0, "exponential": 1.0} | dict.fromkeys(
    ("normal", "randn", "randn_like", "uniform", "rand", "rand_like"), 0.5
)
_DRAW_ONLY_FOR_DROPOUT = ("attention", "rnn", "lstm", "gru")
_SIDE_EFFECTS = frozenset({"subprocess.Popen", "os.system", "os.remove", "os.rename", "socket.connect"})

schema_of = functools.cache(Schema)


class Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, dispatch: Function) -> None:
        super().__init__()
        # Set on the instance, because PyTorch wraps a class's method in a guard that imports the compiler.
        self.__torch_dispatch__ = MethodType(
            lambda _, op, types, args=(), kwargs=None: dispatch(op, args, kwargs or {}), self
        )

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


def memory_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout is torch.strided else id(tensor)


def written_by(schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return tensors_in([args[index] if index < len(args) else kwargs.get(name) for index, name in schema.written])


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return _random.Random.getstate(generator), vars(generator).get("gauss_next")
    if not hasattr(generator, "_bit_generator"):
        return get_state(generator)
    legacy = type(generator).__name__ == "RandomState"  # its state includes a cached normal number
    return _unwrapped(generator, "get_state")(generator, legacy=False) if legacy else generator._bit_generator.state


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        _random.Random.setstate(generator, state[0])
        vars(generator)["gauss_next"] = state[1]
    elif not hasattr(generator, "_bit_generator"):
        set_state(generator, state)
    elif "has_gauss" in state:
        _unwrapped(generator, "set_state")(generator, state)
    else:
        generator._bit_generator.state = state


def _unwrapped(instance: Any, name: str) -> Any:
    """The method without the recorder's observer."""
    method = getattr(type(instance), name)
    return getattr(method, "__wrapped__", method)


class _Silenced:
    """A stream that drops what the probing thread writes, and passes on the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread and self._stream else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Sandbox:
    def __init__(self, recorder: Recorder, call_module: Function) -> None:
        self.recorder, self._call_module = recorder, call_module
        self.layers: list[Any] = []  # the modules that are running
        self.on_layer: Callable[[Any, tuple[Any, ...]], None] | None = None
        self.drew = False  # the latest call made a draw that could not be held constant
        self._own: set[int] = set()  # the memory that the call may write
        self._dtype: Any = None
        self._observer: Observer | None = None
        self._last_layer_output: list[Any] = []
        self._generators: dict[int, tuple[Any, Any]] = {}
        self._guards_files = self._running = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Pauses recording and removes other dispatch modes. All probing happens inside this context."""
        context = self.recorder.context
        if not self._guards_files:
            self._guards_files = True
            sys.addaudithook(self._refuse_side_effects)
        with ExitStack() as undo:
            for _ in range(torch._C._len_torch_dispatch_stack()):
                undo.callback(torch._C._push_on_torch_dispatch_stack, torch._C._pop_torch_dispatch_stack(None))
            context.muted, context.probing, samebits._recorder = context.muted + 1, True, None
            undo.callback(setattr, context, "muted", context.muted - 1)
            undo.callback(setattr, context, "probing", False)
            undo.callback(setattr, samebits, "_recorder", self.recorder)
            undo.enter_context(untraced())
            undo.enter_context(torch.inference_mode(False))
            undo.enter_context(torch.no_grad())
            undo.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            torch.set_autocast_cache_enabled(False)
            yield

    def _refuse_side_effects(self, event: str, arguments: tuple[Any, ...]) -> None:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if self._running and (writes or event in _SIDE_EFFECTS) and self.recorder.context.probing:
            raise PermissionError("a probe may change nothing outside its process")

    def enter_layer(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls a module within a probe, keeping track of the running layers."""
        if self.on_layer:
            self.on_layer(module, args)
        self.layers.append(module)
        try:
            output = self._call_module(module, *args, **kwargs)
        finally:
            self.layers.pop()
        if len(self.layers) == 1 and next(module.parameters(), None) is not None:
            self._last_layer_output = tensors_in(output)[:1]
        return output

    def run(
        self,
        snapshot: Snapshot,
        inputs: dict[Path, Any],
        dtype: Any = None,
        observer: Observer | None = None,
        held: dict[int, Any] | None = None,
        on_input: Callable[[Any], None] | None = None,
    ) -> list[Any]:
        """Makes the saved call, and returns the tensors of its output.

        One more tensor comes last: the output of the last layer, which matters for models that return only a loss.
        """

        def copy(tensor: Any) -> Any:
            made = tensor.detach().to(dtype if dtype and tensor.is_floating_point() else tensor.dtype, copy=True)
            self._own.add(memory_of(made))
            if on_input and id(tensor) in given:
                on_input(made)
            return made

        given = {id(tensor) for tensor in (snapshot.inputs | inputs).values()}
        self._own, self._dtype, self._observer, self.drew = set(), dtype, observer, False
        self._last_layer_output = []
        with ExitStack() as undo:
            undo.enter_context(self._generators_kept(snapshot))
            undo.enter_context(_silence())
            if dynamo := sys.modules.get("torch._dynamo"):
                undo.enter_context(dynamo.set_stance("force_eager"))
            for device in {tensor.device.type for tensor in snapshot.inputs.values()} if dtype else ():
                undo.enter_context(torch.autocast(device, enabled=False))
            args, kwargs = undo.enter_context(snapshot.restored(inputs, held or {}, copy, dtype is not None))
            torch._C._push_on_torch_dispatch_stack(Mode(self._dispatch))
            undo.callback(torch._C._pop_torch_dispatch_stack, None)
            self._running = True
            undo.callback(setattr, self, "_running", False)
            outputs = tensors_in(self.enter_layer(snapshot.module, args, kwargs))
        outputs += self._last_layer_output or [torch.zeros(())]
        return [tensor if has_memory(tensor) and not tensor.is_quantized else torch.zeros(()) for tensor in outputs]

    @contextmanager
    def _generators_kept(self, snapshot: Snapshot) -> Iterator[None]:
        numpy = sys.modules.get("numpy.random")
        on_devices = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        shared = [random._inst, torch.default_generator, *on_devices, *([numpy.mtrand._rand] if numpy else ())]
        self._generators = {id(one): (one, _state_of(one)) for one in (*shared, *snapshot.generators)}
        try:
            yield
        finally:
            for generator, state in reversed(self._generators.values()):
                of_host = not is_tensor(state)
                self.drew |= of_host and values.digest(_state_of(generator)) != values.digest(state)
                _restore(generator, state)

    def _dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **kwargs)
        schema = schema_of(op)
        if schema.collective:
            raise RuntimeError("a probe may not talk to other ranks")
        written = written_by(schema, args, kwargs) if schema.written else []
        if any(memory_of(tensor) not in self._own for tensor in written):
            raise RuntimeError(f"a probe may not change the program's tensors, as {schema.name} would")
        given = args
        if "batch_norm" in schema.name:  # its schema does not say that it writes the running statistics
            args = tuple(part.clone() if is_tensor(part) and part.dim() == 1 else part for part in args)
        if self._dtype and not op.is_view:
            args, kwargs = tree_map(lambda part: self._converted(part, written), (args, kwargs))
        result = (
            self._draw(schema, args, kwargs) if torch.Tag.nondeterministic_seeded in op.tags else op(*args, **kwargs)
        )
        if self._dtype and not op.is_view and not written:
            result = tree_map(lambda part: self._converted(part, []), result)
        if not op.is_view or schema.name == "lift_fresh":
            self._own.update(map(memory_of, tensors_in(result)))
        if self._observer:
            self._observer(schema, given, result)
        return result

    def _converted(self, part: Any, written: list[Any]) -> Any:
        if isinstance(part, torch.dtype):
            return self._dtype if part.is_floating_point else part
        convert = is_tensor(part) and part.is_floating_point() and not any(part is tensor for tensor in written)
        return part.to(self._dtype) if convert else part

    def _draw(self, schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for part in (*args, *kwargs.values()):
            if torch.Generator in type(part).__mro__:
                self._generators.setdefault(id(part), (part, get_state(part)))
        if schema.name == "native_dropout":
            return args[0].clone(), torch.ones_like(args[0], dtype=torch.bool)
        result = schema.op(*args, **kwargs)
        if (constant := _CONSTANT_DRAWS.get(schema.name.rstrip("_"))) is not None:
            return result.fill_(constant)
        self.drew |= not any(part in schema.name for part in _DRAW_ONLY_FOR_DROPOUT)
        return result


@contextmanager
def _silence() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    output: Any = _Silenced(sys.stdout)
    errors: Any = _Silenced(sys.stderr)
    try:
        with redirect_stdout(output), redirect_stderr(errors), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
