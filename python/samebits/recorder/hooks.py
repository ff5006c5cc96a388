"""Hooks into a running program: wraps its libraries' functions, and waits for their import.

`after_import` puts a finder first on sys.meta_path, and calls back just after a module has been executed. So the
recorder imports no library itself, and a hook is in place before the program can use the module.

`wrap` replaces a function by a stand-in that calls a *hook*, `around(original, *args, **kwargs)`. The program must not
notice: the stand-in keeps the original's name and signature, is pickled under that name, and binds to an instance only
if the original did. A *shielded* hook that fails is bypassed (see shield.py).

Python forbids setting attributes on extension types such as NumPy's generators. `force_attribute` lifts that ban for a
moment by writing to the type object, after checking that its layout is the expected one.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

Function = Callable[..., Any]

# Empty, or the function that makes a shielded call of a hook: see shield.py.
shields: list[Callable[[Function, Function], Function]] = []

_IMMUTABLE_TYPE = 1 << 8
_FLAGS_WORD, _MRO_WORD, _VECTORCALL_WORD = 21, 43, 50  # word offsets of tp_flags, tp_mro, tp_vectorcall in PyTypeObject


def _address_of(cls: type, word: int) -> int:
    return id(cls) + word * ctypes.sizeof(ctypes.c_void_p)


def _construct_by_init(cls: type) -> None:
    """Clears a type's vectorcall, a shortcut that makes instances without looking up `__init__`, as in NumPy 2.5."""
    if ctypes.c_void_p.from_address(_address_of(cls, _MRO_WORD)).value != id(cls.__mro__):
        raise TypeError(f"this Python does not allow {cls.__name__}.__init__ to be wrapped")
    ctypes.c_void_p.from_address(_address_of(cls, _VECTORCALL_WORD)).value = None


def force_attribute(owner: Any, name: str, value: object) -> None:
    """setattr that also works on extension types. Subclassing them instead would not survive pickling."""
    if not isinstance(owner, type) or not owner.__flags__ & _IMMUTABLE_TYPE:
        setattr(owner, name, value)
        return
    flags = ctypes.c_ulong.from_address(_address_of(owner, _FLAGS_WORD))
    if flags.value != owner.__flags__:
        raise TypeError(f"this Python does not allow {owner.__name__}.{name} to be wrapped")
    flags.value &= ~_IMMUTABLE_TYPE
    try:
        setattr(owner, name, value)
    finally:
        flags.value |= _IMMUTABLE_TYPE


class _Builtin:
    """Wraps a built-in function. Like the original, it does not bind as a method when a class holds it."""

    __qualname__: str

    def __init__(self, original: Function, call: Function) -> None:
        functools.update_wrapper(self, original)
        self._call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__qualname__


def _joined(original: Function, around: Function, shielded: bool) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return shields[0](original, around) if shielded and shields else call


def wrapped(original: Function, around: Function, shielded: bool = True) -> Function:
    """A stand-in for `original` that calls `around(original, *args, **kwargs)`.

    If a `shielded` hook fails, the call goes on without it. Such a hook gets a proxy for `original`, which it may call
    but not inspect.
    """
    return functools.update_wrapper(_joined(original, around, shielded), original)


def _copy_signature(original: Function, stand_in: Function, inspect: ModuleType) -> None:
    with suppress(ValueError):  # a built-in function may have no signature
        stand_in.__dict__["__signature__"] = inspect.signature(original)


def wrap(owner: Any, name: str, around: Function, shielded: bool = True) -> None:
    """Replaces a module's function or a class's method by `wrapped`."""
    original = getattr(owner, name)
    if isinstance(original, BuiltinFunctionType):
        stand_in: Function = _Builtin(original, _joined(original, around, shielded))
        if isinstance(owner, ModuleType):
            stand_in.__module__ = owner.__name__  # where pickle will look for it
    else:
        stand_in = wrapped(original, around, shielded)
        if isinstance(original, FunctionType):  # Keras calls getfullargspec, which ignores __wrapped__
            after_import("inspect", functools.partial(_copy_signature, original, stand_in))
    force_attribute(owner, name, stand_in)
    if name == "__init__" and isinstance(owner, type) and not isinstance(original, FunctionType):
        _construct_by_init(owner)


@contextmanager
def untraced() -> Iterator[None]:
    """Suspends the recorder's own line tracer. A debugger's is left alone."""
    tracer = sys.gettrace()
    if not (getattr(tracer, "__module__", None) or "").startswith("samebits."):
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)


class _NotifyingLoader:
    def __init__(self, loader: Any, callbacks: list[Callable[[ModuleType], None]]) -> None:
        self._loader, self._callbacks = loader, callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        with untraced():  # the line tracer would make these large imports a third slower
            self._loader.exec_module(module)
        while self._callbacks:
            self._callbacks.pop(0)(module)


class _ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.waiting.get(name):
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec:
                if spec.loader:
                    spec.loader = _NotifyingLoader(spec.loader, self.waiting[name])  # type: ignore[assignment]
                return spec
        return None


_watcher = _ImportWatcher()


def after_import(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Calls back once the module has been imported, which may be never."""
    if name in sys.modules and not _watcher.waiting.get(name):  # else it is still being imported
        callback(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.waiting.setdefault(name, []).append(callback)
