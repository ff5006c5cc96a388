"""Finds the program's models, to name their parameters and to record the state that no optimizer updates.

Models are found where the program trains, copies or evaluates them. Their construction is not wrapped, since
torch.compile traces through it.
"""

import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from samebits.adapters.torch.tensors import values_of
from samebits.recorder import reach
from samebits.recorder.core import Recorder
from samebits.recorder.native import ResultKind, Value
from samebits.recorder.sites import Site

_WHAT = "the buffers of models"
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))
_OPAQUE = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.utils.data.Dataset)
_WRAPPED = "_orig_mod"  # torch.compile's wrapper holds the model under this name


def is_module(found: object) -> bool:
    return issubclass(type(found), torch.nn.Module) and "_modules" in reach.attributes(found)


def inside(path: str, holder: Any) -> list[reach.Held]:
    """The members of `holder` that `reach.held` should search. A model's layers and tensor tables are left out."""
    if is_module(holder):
        return [(f"{path}.{name}", item) for name, item in vars(holder).items() if name not in _MODULE_INTERNALS]
    return [] if issubclass(type(holder), _OPAQUE) else reach.members(path, holder)


def join(*parts: str) -> str:
    return ".".join(part for part in parts if part)


def layers(root: Any) -> list[tuple[str, Any]]:
    """Like `named_modules`, which is not called because a subclass may override it."""
    found: dict[int, tuple[str, Any]] = {}

    def visit(path: str, module: Any) -> None:
        if module is not None and id(module) not in found:
            found[id(module)] = path, module
            for name, child in reach.attributes(module).get("_modules", {}).items():
                visit(path if name == _WRAPPED else join(path, name), child)

    visit("", root)
    return list(found.values())


def _own(module: Any, table: str) -> dict[str, Any]:
    """A module's own parameters or buffers. Empty for TorchScript modules, which keep their tensors elsewhere."""
    found = reach.attributes(module).get(table)
    return found if isinstance(found, dict) else {}


def parameters(root: Any) -> list[Any]:
    tensors = (tensor for _, layer in layers(root) for tensor in _own(layer, "_parameters").values())
    return [tensor for tensor in tensors if _has_values(tensor)]


def buffers(root: Any, persistent: bool) -> list[Any]:
    return [
        tensor
        for _, layer in layers(root)
        for name, tensor in _own(layer, "_buffers").items()
        if _has_values(tensor) and (name not in layer._non_persistent_buffers_set) == persistent
    ]


def _has_values(tensor: Any) -> bool:
    return tensor is not None and not torch.nn.parameter.is_lazy(tensor)


def outermost(found: Iterable[reach.Held]) -> list[reach.Held]:
    """The modules that are not a submodule of another one in `found`."""
    modules = [(path, module) for path, module in found if is_module(module)]
    inner = {id(layer) for _, module in modules for _, layer in layers(module)[1:]}
    return [(path, module) for path, module in modules if id(module) not in inner]


def prefixed(found: Iterable[reach.Held]) -> list[reach.Held]:
    """The program's models, each with the prefix for its parts' names: its variable, if there are several models."""
    roots = [(path, root) for path, root in outermost(found) if parameters(root) or buffers(root, True)]
    return [(path if len(roots) > 1 else "", root) for path, root in roots]


class _Layer:
    """One module's own tensors. When the module is collected, this keeps the digests of their last values."""

    def __init__(self, module: Any, site: Site) -> None:
        self.site, self.kind = site, type(module).__name__
        self.path = ""
        self.depth = -1  # of `path` within its model
        self.trained: set[str] = set()  # names of the parameters that an optimizer updates
        self._buffers, self._parameters = _own(module, "_buffers"), _own(module, "_parameters")
        self._transient = reach.attributes(module).get("_non_persistent_buffers_set", ())
        self._first: dict[str, Value] = {}
        self.left: dict[str, Value] = {}

    def watch_parameters(self) -> None:
        self._first = self._values(self._parameters, self.trained)

    def close(self) -> None:
        """Digests the persistent buffers, and the parameters that changed without an optimizer.

        A parameter that never changed is not a result, since it may never have been used.
        """
        moved = self._values(self._parameters, self.trained).items()
        self.left = {name: value for name, value in moved if self._first.get(name, value) != value}
        self.left |= self._values(self._buffers, self._transient)
        self._buffers = self._parameters = {}

    @staticmethod
    def _values(tensors: dict[str, Any], left_out: Any) -> dict[str, Value]:
        names = [name for name, tensor in tensors.items() if name not in left_out and _has_values(tensor)]
        return dict(zip(names, values_of([tensors[name] for name in names]), strict=True))


class Models:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._layers: list[tuple[_Layer, weakref.finalize[..., Any]]] = []
        self._alive: dict[int, _Layer] = {}  # by the module's id

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(torch.nn.Module, "__setstate__", _WHAT, lambda _, module, state: self.notice(module))
        recorder.on_finish.append(self._report)
        recorder.on_fork.append(self._forget)

    def notice(self, root: Any, name: str = "", trained: frozenset[int] = frozenset()) -> None:
        """Starts following the layers of `root`. A layer in several models is named by its path in the largest."""
        site = self._recorder.sites.here("model")
        if not site.in_program or self._recorder.context.strand:  # other threads run in no fixed order
            return
        for path, module in layers(root):
            layer = self._alive.get(id(module))
            if fresh := layer is None:
                layer = self._follow(module, site)
            depth = path.count(".") + bool(path)
            if depth > layer.depth or (name and depth == layer.depth):
                layer.path, layer.depth = join(name, path), depth
            layer.trained.update(key for key, tensor in _own(module, "_parameters").items() if id(tensor) in trained)
            if fresh:
                layer.watch_parameters()

    def search(self, trained: list[Any]) -> list[str]:
        """Follows the models that the program holds now, and returns its names for the `trained` parameters."""
        found = list(reach.held(inside))
        names = {id(tensor): path for path, tensor in found if issubclass(type(tensor), torch.Tensor)}
        for path, root in reversed(prefixed(found)):
            self.notice(root, path, frozenset(map(id, trained)))
            for layer, module in layers(root):
                for key, tensor in _own(module, "_parameters").items():
                    names[id(tensor)] = join(path, layer, key)
        return [names.get(id(tensor), "") for tensor in trained]

    def _follow(self, module: Any, site: Site) -> _Layer:
        layer = self._alive[id(module)] = _Layer(module, site)
        finalizer = weakref.finalize(module, self._recorder.guarded(_WHAT, self._close), id(module), layer)
        finalizer.atexit = False
        self._layers.append((layer, finalizer))
        return layer

    def _close(self, key: int, layer: _Layer) -> None:
        self._alive.pop(key, None)
        layer.close()

    def _forget(self) -> None:
        for _, finalizer in self._layers:
            finalizer.detach()
        self._layers, self._alive = [], {}

    def _report(self) -> None:
        """Writes every layer's last values at the end of the run, so that the time of its collection does not matter.

        Layers of a class are numbered from the last one, because a resumed run makes fewer copies of a model.
        """
        recorder = self._recorder
        if recorder.trace.role == "helper":  # which models a pool's worker has depends on the tasks it got
            return
        for layer, finalizer in list(self._layers):
            if finalizer.detach():
                layer.close()
        leaving = [layer for layer, _ in self._layers if layer.left]
        remaining = Counter(layer.kind for layer in leaving)
        for layer in leaving:
            for key, value in layer.left.items():
                recorder.trace.emit(
                    "write",
                    site=layer.site,
                    identity=recorder.identity(layer.site),
                    variable=f"{key} of {layer.kind} {remaining[layer.kind]}",
                    value=value,
                    incidental=True,
                    kind=ResultKind.BUFFER,
                    label=join(layer.path, key),
                )
            remaining[layer.kind] -= 1
