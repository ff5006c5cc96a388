"""Saves a call of a model, so that it can be made again without changing the program's objects.

A snapshot holds the contents of every container (a *box*) that the call can reach: its arguments, the model's
attributes, and the globals and closures of the model's own code. To make the call again, it puts those contents back,
with copies in place of the tensors. Afterwards each container gets back what the program had left in it.
"""

import collections
import functools
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch

from samebits.adapters.torch.tensors import has_memory
from samebits.recorder import reach, sites

Path = tuple[object, ...]
Entries = list[tuple[Any, Any]]

_DEEPEST = 6  # levels of containers below a module or an argument
_MOST_ITEMS = 512  # searched in one container
_MOST_COPIED_ELEMENTS = 1 << 26  # a larger tensor of the model is not copied, so a probe may not write to it
_MOST_CONVERTED_ELEMENTS = 1 << 25
_MOST_ARRAY_BYTES = 1 << 20
_ATOMS = (str, bytes, int, float, type(None), ModuleType, torch.dtype, torch.device)
_DATA = (torch.utils.data.Dataset, torch.utils.data.DataLoader, torch.optim.Optimizer)


class _Box(NamedTuple):
    read: Callable[[], Entries]
    write: Callable[[Entries], None]


def _mapping_box(mapping: Any) -> _Box:
    base: Any = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict

    def write(entries: Entries) -> None:
        base.clear(mapping)
        for key, value in entries:
            base.__setitem__(mapping, key, value)

    return _Box(lambda: list(base.items(mapping)), write)


def _collection_box(items: Any, base: Any) -> _Box:
    def write(entries: Entries) -> None:
        base.clear(items)
        (base.update if base is set else base.extend)(items, [value for _, value in entries])

    return _Box(lambda: list(enumerate(base.__iter__(items))), write)


def _named_box(namespace: Any, names: list[str], assign: Callable[[str, Any], None]) -> _Box:
    def write(entries: Entries) -> None:
        for name, value in entries:
            assign(name, value)

    return _Box(lambda: [(name, namespace[name]) for name in names if name in namespace], write)


def _cell_box(cell: CellType) -> _Box:
    def read() -> Entries:
        try:
            return [(0, cell.cell_contents)]
        except ValueError:
            return []

    return _Box(read, lambda entries: setattr(cell, "cell_contents", entries[0][1]) if entries else None)


def _same(left: Entries, right: Entries) -> bool:
    return len(left) == len(right) and all(a[1] is b[1] for a, b in zip(left, right, strict=True))


def _names_in(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names_in(part))
    return [*code.co_names, *inner]


def _owner_of(cls: type) -> sites.Owner:
    if cls.__module__ == "__main__":
        return sites.Owner.USER
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return sites.owners[file] if file else sites.Owner.STANDARD_LIBRARY


def is_generator(found: object) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (random.Random, *((numpy.RandomState, numpy.Generator) if numpy else ()))
    return issubclass(type(found), kinds) or torch.Generator in type(found).__mro__


def is_tensor(found: object) -> bool:
    return issubclass(type(found), torch.Tensor)


def _is_numbers(found: Any) -> bool:
    """Whether it is a list or an array of integers, as sequence lengths often are."""
    if type(found) is getattr(sys.modules.get("numpy"), "ndarray", None):
        return bool(found.ndim == 1 and found.dtype.kind in "iu")
    return type(found) in (list, tuple) and len(found) > 1 and all(type(item) is int for item in found)


def _like(original: Any, tensor: Any) -> Any:
    if is_tensor(original):
        return tensor
    return type(original)(tensor.tolist()) if type(original) in (list, tuple) else tensor.numpy()


class Snapshot:
    def __init__(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.inputs: dict[Path, Any] = {}  # copies of the tensors, and of the lists of whole numbers, in the arguments
        self.held: dict[int, tuple[Any, Any]] = {}  # by id: other non-parameter tensors, and their copies
        self.generators: list[Any] = []
        self.parameters: list[Any] = []
        self.packed = False  # an argument holds a PackedSequence
        self._arguments = [args, dict(kwargs)]
        self._boxes: list[tuple[_Box, Entries]] = []
        self._arrays: list[tuple[Any, Any]] = []
        self._paths: dict[int, Path] = {}
        self._recurrent: set[int] = set()  # the ids of recurrent layers' weights
        self._seen: dict[int, object] = {}
        self._visit(self._arguments, (), -2)
        self._visit(module, None, 0)

    def _keep(self, box: _Box, path: Path | None, depth: int) -> None:
        entries = box.read()
        self._boxes.append((box, entries))
        for key, value in entries[:_MOST_ITEMS]:
            self._visit(value, None if path is None else (*path, key), depth + 1)

    def _visit(self, found: Any, path: Path | None, depth: int) -> None:
        """`path` is None outside the arguments."""
        kind = type(found)
        if issubclass(kind, _ATOMS) or id(found) in self._seen:
            return
        if depth > _DEEPEST and not issubclass(kind, torch.nn.Module | torch.Tensor):
            return
        self._seen[id(found)] = found
        if is_tensor(found):
            self._visit_tensor(found, path)
        elif path is not None and len(path) > 1 and _is_numbers(found):
            self._paths[id(found)], self.inputs[path] = path, torch.tensor(found)
        elif issubclass(kind, dict):
            self._keep(_mapping_box(found), path, depth)
        elif base := next((base for base in (list, collections.deque, set) if issubclass(kind, base)), None):
            self._keep(_collection_box(found, base), path, depth)
        elif issubclass(kind, tuple):
            self.packed |= kind is torch.nn.utils.rnn.PackedSequence
            for index, item in enumerate(found[:_MOST_ITEMS]):
                self._visit(item, None if path is None else (*path, index), depth + 1)
        elif is_generator(found):
            self.generators.append(found)
        elif kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            if found.flags.writeable and found.nbytes <= _MOST_ARRAY_BYTES and not found.dtype.hasobject:
                self._arrays.append((found, found.copy()))
        elif issubclass(kind, type | FunctionType | MethodType | functools.partial):
            self._visit_code(found, depth)
        else:
            self._visit_object(found, path, depth)

    def _visit_tensor(self, tensor: Any, path: Path | None) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            self.parameters.append(tensor)
        elif has_memory(tensor) and path is not None:
            self._paths[id(tensor)], self.inputs[path] = path, tensor.detach().clone()
        elif has_memory(tensor) and tensor.numel() <= _MOST_COPIED_ELEMENTS:
            self.held[id(tensor)] = tensor, tensor.detach().clone()

    def _visit_object(self, found: Any, path: Path | None, depth: int) -> None:
        """Enters modules and the user's objects.

        A library's objects are entered only among the arguments, since its own threads may be using the others.
        """
        kind = type(found)
        owner = _owner_of(kind)
        if issubclass(kind, torch.nn.Module):
            path, depth = None, 0
            if issubclass(kind, torch.nn.RNNBase):
                self._recurrent.update(map(id, found._flat_weights))
        elif issubclass(kind, _DATA) or not (
            owner is sites.Owner.USER
            or (owner is sites.Owner.LIBRARY and path is not None)
            or issubclass(kind, SimpleNamespace | collections.UserDict)
        ):
            return
        self._keep(_mapping_box(reach.attributes(found)), path, depth)
        for cls in kind.__mro__:
            self._visit(cls, None, 0)

    def _visit_code(self, code: Any, depth: int) -> None:
        """Saves what the user's classes and functions, such as hooks, can change: class attributes, globals, cells."""
        if isinstance(code, MethodType):
            self._visit((code.__func__, code.__self__), None, depth)
        elif isinstance(code, functools.partial):
            self._visit((code.func, code.args, code.keywords), None, depth)
        elif isinstance(code, type):
            if _owner_of(code) is sites.Owner.USER:
                names = [name for name in vars(code) if name == "__call__" or not name.startswith("__")]
                self._keep(_named_box(vars(code), names, self._class_setter(code)), None, depth)
        elif sites.owners[code.__code__.co_filename] is sites.Owner.USER:
            namespace = code.__globals__
            self._keep(_named_box(namespace, _names_in(code.__code__), namespace.__setitem__), None, depth)
            for cell in code.__closure__ or ():
                if id(cell) not in self._seen:
                    self._seen[id(cell)] = cell
                    self._keep(_cell_box(cell), None, depth)
        else:
            self._visit(vars(code).get("__wrapped__"), None, depth)

    @staticmethod
    def _class_setter(cls: type) -> Callable[[str, Any], None]:
        return lambda name, value: None if vars(cls).get(name) is value else type.__setattr__(cls, name, value)

    def original(self, path: Path) -> Any:
        return next(self._seen[key] for key, known in self._paths.items() if known == path)

    def _weights_to_convert(self) -> set[int]:
        """The ids of the weights to convert before the call, since some layers check their dtype before any op runs.

        A large model's matrices are converted op by op instead.
        """
        small = sum(weight.numel() for weight in self.parameters) <= _MOST_CONVERTED_ELEMENTS
        floats = (weight for weight in self.parameters if weight.is_floating_point())
        return {id(weight) for weight in floats if small or weight.dim() < 2 or id(weight) in self._recurrent}

    def changed_since(self) -> set[int]:
        """The keys of the held tensors that the program has written or replaced since the snapshot."""
        present = {id(found) for box, _ in self._boxes for _, value in box.read() for found in _unpacked(value)}
        return {key for key, (tensor, copy) in self.held.items() if key not in present or not same_bits(tensor, copy)}

    @contextmanager
    def restored(
        self, inputs: dict[Path, Any], held: dict[int, Any], copy: Callable[[Any], Any], converts: bool
    ) -> Iterator[Any]:
        """Puts the saved state in place, and yields the call's arguments.

        `inputs` and `held` override the snapshot's own. `copy` copies a tensor, and changes its dtype if `converts`.
        """
        to_convert = self._weights_to_convert() if converts else set()
        copies: dict[int, Any] = {}

        def convert(value: Any) -> Any:
            key = id(value)
            if key not in copies:
                if key in self._paths:
                    path = self._paths[key]
                    copies[key] = _like(value, copy(inputs.get(path, self.inputs[path])))
                elif key in self.held:
                    copies[key] = copy(held.get(key, self.held[key][1]))
                elif key in to_convert:
                    copies[key] = torch.nn.Parameter(copy(value), requires_grad=False)
                elif issubclass(type(value), tuple) and key in self._seen:
                    items = [convert(item) for item in value]
                    unchanged = all(a is b for a, b in zip(items, value, strict=True))
                    copies[key] = value if unchanged else tuple.__new__(type(value), items)
                else:
                    return value
            return copies[key]

        present = [box.read() for box, _ in self._boxes]
        arrays = [(array, array.copy()) for array, _ in self._arrays]
        weights = [(parameter, parameter.data) for parameter in self.parameters]
        try:
            for (box, entries), now in zip(self._boxes, present, strict=True):
                if not _same(wanted := [(key, convert(value)) for key, value in entries], now):
                    box.write(wanted)
            _write_arrays(self._arrays)
            yield self._arguments
        finally:
            for (box, _), now in zip(self._boxes, present, strict=True):
                if not _same(box.read(), now):
                    box.write(now)
            _write_arrays(arrays)
            for parameter, data in weights:
                if has_memory(data) and parameter.data_ptr() != data.data_ptr():
                    parameter.data = data


def _write_arrays(arrays: list[tuple[Any, Any]]) -> None:
    for array, values in arrays:
        if array.tobytes() != values.tobytes():
            array[...] = values


def _unpacked(value: Any) -> Iterator[Any]:
    if issubclass(type(value), tuple):
        yield from itertools.chain.from_iterable(map(_unpacked, value[:_MOST_ITEMS]))
    else:
        yield value


def same_bits(left: Any, right: Any) -> bool:
    return left.shape == right.shape and bool(((left == right) | ((left != left) & (right != right))).all())


def tensors_in(value: Any, depth: int = 0) -> list[Any]:
    """The tensors in a model's output or an op's arguments."""
    if is_tensor(value):
        return [value]
    if depth > _DEEPEST or isinstance(value, (*_ATOMS, torch.nn.utils.rnn.PackedSequence)):
        return []
    if isinstance(value, collections.abc.Mapping):
        value = list(value.values())
    elif hasattr(type(value), "__dataclass_fields__") or isinstance(value, torch.distributions.Distribution):
        value = list(reach.attributes(value).values())
    if not isinstance(value, list | tuple):
        return []
    return [tensor for item in value[:_MOST_ITEMS] for tensor in tensors_in(item, depth + 1)]
