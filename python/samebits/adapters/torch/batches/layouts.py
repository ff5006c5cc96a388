"""Finds a call's batch axis by experiment: given fewer rows along it, the model runs and returns fewer rows too.

A *layout* is one choice of the batch axis for each input.
"""

from collections.abc import Iterator
from typing import Any

import torch

from samebits.adapters.torch.batches.measure import Trial
from samebits.adapters.torch.batches.sandbox import Sandbox
from samebits.adapters.torch.batches.snapshot import Path, Snapshot

Axes = dict[Path, int]  # the batch axis of each input that has one

_MOST_ROWS = 64
_MOST_ROWS_OF_A_LARGE_MODEL = 8
_LARGE = 1 << 20  # parameters, or elements of an input
_MOST_ASSIGNMENTS = 6


def is_binary(tensor: Any) -> bool:
    """Whether the tensor looks like a mask: it holds zeros and at most one other value."""
    others = tensor[tensor != 0]
    return tensor.dtype is torch.bool or not others.numel() or bool((others == others[0]).all())


def main_input(inputs: dict[Path, Any]) -> Path | None:
    """The first input with two or more axes, or else with one. A mask that comes before its data is skipped."""
    paths = [path for path, tensor in inputs.items() if tensor.dim() and tensor.numel()]
    paths = [path for path in paths if inputs[path].dim() > 1] or paths
    for path in paths[1:8]:
        if (
            inputs[path].shape[:2] == inputs[paths[0]].shape
            and is_binary(inputs[paths[0]])
            and not is_binary(inputs[path])
        ):
            return path
    return next(iter(paths), None)


def _assignments(inputs: dict[Path, Any], main: Path, axis: int) -> Iterator[Axes]:
    """Yields choices of batch axes, the likeliest first. Another input may match the batch's size by chance."""
    shape = inputs[main].shape
    choices = {}
    for path, tensor in inputs.items():
        fitting = [at for at, size in enumerate(tensor.shape[:3]) if size == shape[axis]]
        if fitting and path != main:
            choices[path] = sorted(fitting, key=lambda at: at != axis)
    likeliest = {main: axis} | {path: fitting[0] for path, fitting in choices.items()}
    yield likeliest
    for path, fitting in choices.items():
        yield from (likeliest | {path: other} for other in fitting[1:])
        yield {other: at for other, at in likeliest.items() if other != path}
    if len(choices) > 1:
        yield {main: axis}


class Layout:
    def __init__(self, sandbox: Sandbox, snapshot: Snapshot, main: Path, axes: Axes, include: list[int]) -> None:
        self.sandbox, self.snapshot, self.main, self.axes = sandbox, snapshot, main, axes
        self.axis, self.shape = axes[main], snapshot.inputs[main].shape
        size = self.shape[self.axis]
        elements = max(sum(tensor.numel() for tensor in snapshot.parameters), snapshot.inputs[main].numel())
        count = min(size, _MOST_ROWS_OF_A_LARGE_MODEL if elements > _LARGE else _MOST_ROWS)
        self.rows = sorted({index * size // count for index in range(count)} | {row for row in include if row < size})
        self.outputs: dict[int, int] = {}  # the batch axis of each output that has one
        self.has_pooled_output = False
        self._trials: dict[tuple[int, ...], Trial] = {}

    def inputs_of(self, rows: list[int]) -> dict[Path, Any]:
        inputs = self.snapshot.inputs
        return {
            path: inputs[path].index_select(axis, torch.tensor(rows, device=inputs[path].device))
            for path, axis in self.axes.items()
        }

    def trial(self, rows: list[int]) -> Trial:
        if tuple(rows) not in self._trials:
            self._trials[tuple(rows)] = Trial(self.sandbox, self.snapshot, self.inputs_of(rows))
        return self._trials[tuple(rows)]

    def alone(self, row: int) -> list[int]:
        """The rows for running `row` by itself. It is given twice if the model rejects a batch of one."""
        return [row] if self.trial([row]).runs() else [row, row]

    @property
    def fewer_rows(self) -> list[int]:
        return self.rows[:2] if len(self.rows) > 2 else [*self.rows, self.rows[-1]]

    def can_be_cut(self) -> bool:
        return self.trial(self.fewer_rows).runs() and self.trial(self.rows).runs()

    def find_outputs(self) -> bool:
        whole, part = self.trial(self.rows).outputs(), self.trial(self.fewer_rows).outputs()
        sizes, found = (len(self.rows), len(self.fewer_rows)), {}
        for index, (big, small) in enumerate(zip(whole, part, strict=True) if len(whole) == len(part) else ()):
            axes = [at for at, pair in enumerate(zip(big.shape, small.shape, strict=False)) if pair == sizes]
            if len(axes) == 1 and big.dim() == small.dim() and not big.is_complex():
                found[index] = axes[0]
            elif big.shape == small.shape and big.dim() and big.is_floating_point() and index < len(whole) - 1:
                self.has_pooled_output = True
        found = {index: axis for index, axis in found.items() if index < len(whole) - 1} or found
        self.outputs = {index: axis for index, axis in found.items() if whole[index].is_floating_point()} or found
        return bool(self.outputs)

    def guess_outputs(self) -> bool:
        """Finds the outputs' batch axes by size alone, for a model that accepts only one batch size."""
        if len(self.rows) == self.shape[self.axis] and self.trial(self.rows).runs():
            for index, output in enumerate(self.trial(self.rows).outputs()[:-1]):
                if output.dim() > self.axis and output.shape[self.axis] == len(self.rows):
                    self.outputs[index] = self.axis
        return bool(self.outputs)


def layouts(sandbox: Sandbox, snapshot: Snapshot, main: Path, axis: int, include: list[int]) -> Iterator[Layout]:
    """Yields the layouts that have the batch on `axis` of the main input. `include` lists rows that must be kept."""
    tensor = snapshot.inputs[main]
    if axis < tensor.dim() and tensor.shape[axis] > 1:
        for _, axes in zip(range(_MOST_ASSIGNMENTS), _assignments(snapshot.inputs, main, axis), strict=False):
            layout = Layout(sandbox, snapshot, main, axes, include)
            if layout.can_be_cut() and layout.find_outputs():
                yield layout
