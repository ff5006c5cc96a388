"""Digests of Python values. Adapters register their libraries' array types."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from samebits.recorder.native import MASK, Value, combine, digest_bytes, digest_text, extension

DEEPEST = 6


class ArrayKind(Protocol):
    def value(self, array: Any) -> Value:
        """The digest of the elements in row-major order."""

    def numbers(self, array: Any, most: int | None) -> list[float]:
        """The leading elements."""

    def rows(self, array: Any) -> list[int]:
        """A digest for each index of the first axis."""


_registered: list[tuple[type | tuple[type, ...], ArrayKind]] = []
_kinds: dict[type, ArrayKind | None] = {}
_converters: list[tuple[type | tuple[type, ...], Callable[[Any], object]]] = []


def register_array(types: type | tuple[type, ...], kind: ArrayKind) -> None:
    _registered.append((types, kind))
    _kinds.clear()


def register_container(types: type | tuple[type, ...], contents: Callable[[Any], object]) -> None:
    """Objects of these types are digested by what `contents` returns for them."""
    _converters.append((types, contents))


def array_kind(value: object) -> ArrayKind | None:
    cls = type(value)
    if cls not in _kinds:
        _kinds[cls] = next((kind for types, kind in _registered if issubclass(cls, types)), None)
    return _kinds[cls]


def is_container(value: object) -> bool:
    """Whether an adapter has registered its type as one."""
    return any(issubclass(type(value), types) for types, _ in _converters)


def _contents(value: object) -> object:
    return next((contents(value) for types, contents in _converters if issubclass(type(value), types)), value)


def _digest_other(value: object, depth: int) -> int:
    """Digests what the C++ code does not. A built-in type's subclass gets the same digest as the type itself."""
    if isinstance(value, str):
        return digest_text(value)
    if isinstance(value, bytes):
        return digest_bytes(value)
    if kind := array_kind(value):
        return kind.value(value).digest
    if isinstance(value, int):
        return digest_text(hex(value))
    if isinstance(value, float):
        return digest_text(value.hex())
    if depth < DEEPEST:
        if isinstance(value, list | tuple):
            return combine(*[digest(item, depth + 1) for item in value])
        if isinstance(value, Mapping):
            return combine(*[digest(item, depth + 1) for item in list(value.items())])
        if (contents := _contents(value)) is not value:
            return digest(contents, depth + 1)
    return digest_text(type(value).__name__)


# Digests arrays, numbers, text and containers of them. Any other object is digested by its type's name alone.
digest = extension.Digester(_digest_other, DEEPEST).digest


def value_of(value: object) -> Value:
    if type(value) is float:
        return tuple.__new__(Value, (digest(value), "float", ()))
    if kind := array_kind(value):
        return kind.value(value)
    return Value(digest(value), type(value).__name__, (len(value),) if isinstance(value, list | tuple) else ())


def in_any_order(digests: list[int]) -> int:
    return sum(digests) & MASK or 1


def arrays_in(value: object, depth: int = 0) -> Iterator[Any]:
    if array_kind(value):
        yield value
    elif depth < DEEPEST and isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from arrays_in(item, depth + 1)


def numbers(value: object, most: int | None = None) -> list[float]:
    """The leading numbers of a value."""
    if type(value) is float:
        return [value]
    if kind := array_kind(value):
        return kind.numbers(value, most)
    if isinstance(value, int | float):
        return [float(value)] if isinstance(value, float) or abs(value) <= MASK else []
    if isinstance(value, list | tuple):
        return [number for item in value[:most] for number in numbers(item, most)][:most]
    return []


def rows(batch: object) -> list[int]:
    """A digest for each sample of a collated batch; empty when its parts disagree on how many there are."""
    columns = [column for array in arrays_in(batch) if (kind := array_kind(array)) and (column := kind.rows(array))]
    if not columns and isinstance(batch, list | tuple):
        return [digest(sample) for sample in batch]
    if len({len(column) for column in columns}) != 1:
        return []
    return [combine(*row) for row in zip(*columns, strict=True)]
