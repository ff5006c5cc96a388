"""Finds which positions of an input are padding, and calls the model on one row without them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from samebits.adapters.torch import models
from samebits.adapters.torch.batches.first_op import explain
from samebits.adapters.torch.batches.layouts import Layout, is_binary
from samebits.adapters.torch.batches.measure import Comparison, Fields, Report, Trial
from samebits.adapters.torch.batches.snapshot import Path, Snapshot, is_tensor
from samebits.adapters.torch.tensors import has_memory
from samebits.recorder import reach
from samebits.recorder.native import PaddingSource, Variation

_MOST_INPUTS = 6
_MOST_HELD = 16
_LEAST_NUMBERS = 3  # fewer padded numbers may be equal by chance, or be random tokens that equal the padding index
_LEAST_FEATURES = 4  # a shorter vector may well repeat in real data


def _is_plain(lengths: list[int], size: int) -> bool:
    """Whether several rows are short, by enough in total that it cannot be a coincidence of the values."""
    missing = [size - length for length in lengths if length < size]
    return len(missing) > 1 and sum(missing) > _LEAST_NUMBERS


class Padding(NamedTuple):
    path: Path
    batch_axis: int
    time_axis: int
    size: int  # of the time axis
    lengths: list[int]
    left: bool
    source: PaddingSource
    told_by: Path | None  # the input that holds the mask or the lengths
    certain: bool  # if not, it counts as padding only if the model ignores its values

    @property
    def shortest(self) -> int:
        return self.lengths.index(min(self.lengths))

    @property
    def longest(self) -> int:
        return self.lengths.index(max(self.lengths))

    @property
    def shows_batch_axis(self) -> bool:
        return self.certain and len(set(self.lengths)) > 1 and _is_plain(self.lengths, self.size)

    def without(self, tensor: Any, axis: int, cut: int) -> Any:
        return tensor.narrow(axis, cut if self.left else 0, tensor.shape[axis] - cut)

    def fields(self, row: int) -> Fields:
        return {
            "padding": self.source,
            "left_padded": self.left,
            "length": self.lengths[row],
            "padded_length": self.size,
        }


def _readings(tensor: Any, rows: int, size: int) -> Iterator[tuple[PaddingSource, Any]]:
    """Yields the positions that this tensor would mark as padding, for each way to read it as a mask or lengths."""
    shape = [length for length in tensor.shape if length > 1]
    if tensor.shape == (rows,) and not tensor.is_floating_point() and tensor.dtype is not torch.bool:
        if int(tensor.max()) <= size:
            padded = torch.arange(size) >= tensor.cpu()[:, None]
            yield from ((PaddingSource.LENGTHS, padded), (PaddingSource.LENGTHS, padded.flip(1)))
    elif sorted(shape) == sorted(length for length in (rows, size) if length > 1) and is_binary(tensor):
        zeros = tensor.cpu() == 0
        ways = [zeros.reshape(rows, size)] if shape[0] == rows or rows == 1 else []
        for way in ways + ([zeros.reshape(size, rows).T] if shape[0] == size and rows > 1 else []):
            yield from ((PaddingSource.MASK, way), (PaddingSource.MASK, ~way))


def _padding_tokens(module: Any) -> set[int]:
    tokens = {layer.padding_idx for _, layer in models.layers(module) if isinstance(layer, torch.nn.Embedding)}
    tokens.add(reach.attributes(reach.attributes(module).get("config")).get("pad_token_id"))
    return {token for token in tokens if type(token) is int}


def _candidates(
    snapshot: Snapshot, path: Path, cells: Any, held: list[Any]
) -> Iterator[tuple[PaddingSource, Any, Any]]:
    rows, size, features = cells.shape
    for other, tensor in list(snapshot.inputs.items())[: 2 * _MOST_INPUTS]:
        if other != path:
            yield from ((source, padded, other) for source, padded in _readings(tensor, rows, size))
    tokens = features == 1 and not cells.is_floating_point()
    for token in sorted(_padding_tokens(snapshot.module)) if tokens else ():
        yield PaddingSource.INDEX, cells[..., 0] == token, None
    for tensor in held:
        yield from ((PaddingSource.UNUSED, padded, None) for _, padded in _readings(tensor, rows, size))
    for last in cells[:, -1].unique(dim=0)[:64] if rows > 1 else ():
        if tokens or features >= _LEAST_FEATURES or not last.any():
            yield PaddingSource.FILL, (cells == last).all(2), None


def _padding_of(snapshot: Snapshot, path: Path, axes: tuple[int, int], held: list[Any]) -> list[Padding]:
    """The input's padding if the evidence is certain, or else all the doubtful candidates."""
    tensor = snapshot.inputs[path].cpu()
    cells = tensor.movedim(axes, (0, 1)).reshape(tensor.shape[axes[0]], tensor.shape[axes[1]], -1)
    size, doubtful = cells.shape[1], []
    for source, padded, told_by in _candidates(snapshot, path, cells, held):
        lengths = size - padded.sum(1)
        on_right = torch.arange(size) >= lengths[:, None]
        left = not torch.equal(padded, on_right)
        if not padded.any() or not lengths.all() or (left and not torch.equal(padded, on_right.flip(1))):
            continue
        filling = cells[padded]
        uniform = filling.numel() >= _LEAST_NUMBERS and len(filling) > 1 and bool((filling == filling[0]).all())
        has_full_row = int(lengths.max()) == size
        # Repeated values are the only evidence for FILL, so it needs stricter checks against chance.
        if source is PaddingSource.FILL and (left or not has_full_row or not _is_plain(lengths.tolist(), size)):
            continue
        # A triangle is a causal mask whose size happens to be the batch's.
        triangle = len(lengths) == size == len(lengths.unique())
        certain = uniform or (source is PaddingSource.MASK and has_full_row and not triangle)
        found = Padding(path, *axes, size, lengths.tolist(), left, source, told_by, certain)
        if certain:
            return [found]
        if told_by is not None and not triangle:
            doubtful.append(found)
    return doubtful


def find_padding(snapshot: Snapshot) -> list[Padding]:
    """The padding of the first two sequence inputs, for each plausible choice of batch axis and time axis."""
    inputs = list(snapshot.inputs.items())[:_MOST_INPUTS]
    sequences = [(path, tensor) for path, tensor in inputs if tensor.dim() > 1 and not is_binary(tensor)][:2]
    sizes = {size for _, tensor in sequences for size in tensor.shape[:3]}
    held = [found for _, found in reach.held(models.inside) if is_tensor(found) and has_memory(found)] if sizes else []
    held = [one for one in held if one.dim() in (1, 2) and sizes.issuperset(one.shape) and not one.requires_grad]
    return [
        found
        for path, tensor in sequences
        for axes in ((0, 1), (1, 0), (0, 2))
        if max(axes) < tensor.dim() and tensor.shape[axes[1]] > 1 and not tensor.is_complex()
        for found in _padding_of(snapshot, path, axes, held[:_MOST_HELD])
    ]


def _croppings(layout: Layout, padding: Padding, inputs: dict[Path, Any], cut: int) -> Iterator[dict[Path, Any]]:
    """Yields ways to cut the padding off, beginning with only the padded input and its mask or lengths.

    Another input of the same length may belong to this sequence or to a different one, so both are tried.
    """

    def cropped(path: Path) -> Any:
        tensor = inputs[path]
        axes = [at for at, size in enumerate(tensor.shape) if size == padding.size and at != layout.axes.get(path)]
        for axis in [padding.time_axis] if path == padding.path else axes if is_binary(tensor) else axes[:1]:
            tensor = padding.without(tensor, axis, cut)
        return tensor

    own = [path for path in (padding.path, padding.told_by) if path is not None]
    others = [path for path in inputs if path not in own and cropped(path).shape != inputs[path].shape]
    groups = [[], others, *([path] for path in others[:3]), *([o for o in others if o != path] for path in others[:3])]
    for group in dict.fromkeys(map(tuple, groups)):
        yield inputs | {path: cropped(path) for path in (*own, *group)}


def _comparisons(layout: Layout, padding: Padding, row: int) -> Iterator[Comparison]:
    cut = padding.size - padding.lengths[row]

    def align(_: int, whole: Any, part: Any) -> tuple[Any, Any]:
        for axis, (long, short) in enumerate(zip(whole.shape, part.shape, strict=False)):
            if long - short == cut:
                whole = padding.without(whole, axis, cut)
        return whole, part

    padded = layout.trial(layout.alone(row))
    inputs = layout.snapshot.inputs | padded.inputs
    for cropping in _croppings(layout, padding, inputs, cut) if padded.runs() else ():
        if (trial := Trial(layout.sandbox, layout.snapshot, cropping)).runs():
            comparison = Comparison(Variation.PADDING, padded, trial, list(layout.outputs), align)
            if comparison.differences and (
                padding.certain or _ignores(padded, trial, padding, cut, list(layout.outputs))
            ):
                yield comparison


def _ignores(padded: Trial, cropped: Trial, padding: Padding, cut: int, outputs: list[int]) -> bool:
    """Whether the model ignores the padding: other values there leave the outputs as they were."""
    tensor = padded.inputs[padding.path].clone()
    tail = tensor.narrow(padding.time_axis, 0 if padding.left else padding.size - cut, cut)
    tail.copy_((tail == 0).to(tail.dtype))
    other = Trial(padded.sandbox, padded.snapshot, padded.inputs | {padding.path: tensor})

    def align(index: int, one: Any, two: Any) -> tuple[Any, Any]:
        for axis, (long, short) in enumerate(zip(one.shape, cropped.outputs()[index].shape, strict=False)):
            if long - short == cut:
                one, two = padding.without(one, axis, cut), padding.without(two, axis, cut)
        return one, two

    return other.runs() and not Comparison(Variation.PADDING, padded, other, outputs, align).difference


def probe_padding(layout: Layout, padding: Padding, fields: Fields) -> list[Report] | None:
    """Compares a row with and without its padding. The model passes if any way of cropping gives the same values.

    Returns None if the model accepts no shorter input.
    """
    by_length = sorted(
        (row for row, length in enumerate(padding.lengths) if length < padding.size), key=padding.lengths.__getitem__
    )
    # The model may reject a row.
    for row in dict.fromkeys([by_length[0], by_length[len(by_length) // 2], by_length[-1]]):
        first = None
        for comparison in _comparisons(layout, padding, row):
            if not comparison.persists():
                return explain(comparison, fields | padding.fields(row))
            first = first or comparison
        if first:
            return explain(first, fields | padding.fields(row))
    return None
