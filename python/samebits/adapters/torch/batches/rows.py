"""Probes one call: runs a row alone, beside other rows, at another index, and without its padding."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from samebits.adapters.torch.batches.first_op import explain
from samebits.adapters.torch.batches.layouts import Layout, layouts
from samebits.adapters.torch.batches.measure import Blocked, Comparison, Fields, Report, Trial
from samebits.adapters.torch.batches.padding import Padding, probe_padding
from samebits.adapters.torch.batches.sandbox import Sandbox
from samebits.adapters.torch.batches.snapshot import Path, Snapshot, same_bits, tensors_in
from samebits.adapters.torch.schemas import Schema
from samebits.recorder.native import Obstacle, OpClass, Variation

_MOST_OTHER_LAYOUTS = 4
_BATCH_NORMS = (OpClass.RUNNING_BATCH_NORM, OpClass.BATCH_NORM)


def _is_given_one_sample(layer: Any, args: tuple[Any, ...]) -> bool:
    """Whether the layer gets a single sample, judging by the input layouts that PyTorch documents."""
    if not args or not isinstance(args[0], torch.Tensor) or args[0].is_nested:
        return False
    shape = args[0].shape
    if isinstance(layer, torch.nn.TransformerEncoderLayer):
        layer = layer.self_attn
    if isinstance(layer, torch.nn.RNNBase | torch.nn.MultiheadAttention):
        return len(shape) < 3 or shape[0 if layer.batch_first else 1] == 1
    return isinstance(layer, torch.nn.modules.conv._ConvNd) and (len(shape) < layer.weight.dim() or shape[0] == 1)


def disturbed(tensor: Any) -> Any:
    return tensor * 1.5 + 0.25 if tensor.is_floating_point() else tensor


class RowProbes:
    def __init__(
        self, sandbox: Sandbox, snapshot: Snapshot, main: Path, paddings: list[Padding], loader_axis: int | None
    ) -> None:
        self._sandbox, self._snapshot, self._main, self._paddings = sandbox, snapshot, main, paddings
        ragged = {one.batch_axis for one in paddings if one.certain and one.path == main}
        if not any(one.shows_batch_axis for one in paddings if one.path == main):
            ragged.clear()
        self._known_axis = loader_axis if loader_axis is not None or len(ragged) != 1 else ragged.pop()
        self._needed = [row for one in paddings[:1] for row in (one.shortest, one.longest)]
        self.reports: list[Report] = []
        # `run` sets these if the rows are independent.
        self.layout: Layout | None = None
        self.padding: Padding | None = None
        self.fields: Fields = {}

    def run(self, state: set[int]) -> None:
        """`state` has the keys, in `Snapshot.held`, of the model's tensors that the program's call changed."""
        inputs = self._snapshot.inputs
        if inputs[self._main].shape[self._known_axis or 0] == 1:
            layout = Layout(self._sandbox, self._snapshot, self._main, {self._main: self._known_axis or 0}, [])
            if not self._paddings_of(layout):
                return
            outputs = layout.trial([0]).outputs()[:-1]
            layout.outputs = {index: 0 for index, one in enumerate(outputs) if one.dim() and one.is_floating_point()}
            self._check_steady(layout.trial([0]), state)
        else:
            axes = (0, 1) if self._known_axis is None else (self._known_axis,)
            first = next(itertools.chain.from_iterable(self._layouts(self._main, axis) for axis in axes), None)
            if first is None or self._snapshot.packed:
                raise Blocked(Obstacle.NO_BATCH_AXIS)
            self._check_steady(first.trial(first.rows), state)
            if not (independent := self._probe_rows(first)):
                return
            layout = independent
        self.layout, self.fields = layout, self._describe(layout)
        probed: set[Path] = set()
        for padding in self._paddings_of(layout):
            if padding.path not in probed and (reports := probe_padding(layout, padding, self.fields)) is not None:
                probed.add(padding.path)
                self.padding = self.padding or padding
                self.reports += reports

    def _layouts(self, path: Path, axis: int) -> Iterator[Layout]:
        return layouts(self._sandbox, self._snapshot, path, axis, self._needed)

    def _paddings_of(self, layout: Layout) -> list[Padding]:
        return [one for one in self._paddings if layout.axes.get(one.path) == one.batch_axis]

    def _check_steady(self, trial: Trial, state: set[int]) -> None:
        """Raises Blocked if the model draws, or its output depends on state that it keeps from call to call.

        Such state may belong to particular rows of the batch, and a probe cannot move it with them.
        """
        held = {key: disturbed(self._snapshot.held[key][1]) for key in state}
        first, again = trial.outputs(), trial.run(held=held)
        if self._sandbox.drew or len(first) != len(again) or not all(map(same_bits, first, again)):
            raise Blocked(Obstacle.UNSTEADY)

    def _describe(self, layout: Layout) -> Fields:
        tensor = self._snapshot.inputs[layout.main]
        return {
            "shape": list(layout.shape),
            "axis": layout.axis,
            "axis_known": layout.axis == self._known_axis,
            "flat": tensor.dim() <= (2 if tensor.is_floating_point() else 1),
        }

    def _compare(self, layout: Layout, variation: Variation, rows: list[int]) -> Comparison | None:
        padding = next((one for one in self._paddings_of(layout) if not one.left), None)

        def align(index: int, whole: Any, part: Any) -> tuple[Any, Any]:
            places = torch.tensor([layout.rows.index(row) for row in rows], device=whole.device)
            whole = whole.index_select(layout.outputs[index], places)
            if whole.numel() == part.numel():  # a model may squeeze a batch of one
                return whole, part.reshape(whole.shape)
            if padding and whole.dim() == part.dim():  # or trim the batch to its longest row
                return whole[tuple(map(slice, part.shape))], part
            return whole, part

        trial = layout.trial(rows)
        return (
            Comparison(variation, layout.trial(layout.rows), trial, list(layout.outputs), align)
            if trial.runs()
            else None
        )

    def _comparisons(self, layout: Layout, same_size: bool = False) -> dict[Variation, Comparison]:
        rows, padding = layout.rows, next(iter(self._paddings_of(layout)), None)
        kept = rows[: len(rows) // 2]
        single = padding.shortest if padding and padding.shortest in rows else rows[-1]
        # The kept rows stay in place, and the longest stays too, so that the padding is as it was.
        others = [padding.longest] if padding and padding.longest in rows and padding.longest not in kept else kept[-1:]
        forms = {
            Variation.NEIGHBOURS: kept + others * (len(rows) - len(kept)),
            Variation.PLACE: rows[1:] + rows[:1],
            **({} if same_size else {Variation.ALONE: layout.alone(single)}),
        }
        made = {variation: self._compare(layout, variation, form) for variation, form in forms.items()}
        return {variation: one for variation, one in made.items() if one and one.differences}

    @staticmethod
    def _clearest(comparisons: dict[Variation, Comparison]) -> Comparison:
        """Picks the largest difference to explain, favouring a row alone, which is the cheapest to search."""
        if not comparisons:
            raise Blocked(Obstacle.NO_BATCH_AXIS)
        return max(
            comparisons.values(), key=lambda one: one.difference * (100 if one.variation is Variation.ALONE else 1)
        )

    def _probe_rows(self, layout: Layout) -> Layout | None:
        """Probes the rows, and returns a layout in which they are independent, if there is one."""
        comparisons = self._comparisons(layout)
        clearest = self._clearest(comparisons)
        reports = explain(clearest, self._describe(layout))
        self.reports += reports
        if not reports[0].persists:
            return layout
        if reports[0].fields.get("op_class") in _BATCH_NORMS:
            return None
        same_size = [one for variation, one in comparisons.items() if variation is not Variation.ALONE]
        padding = next(iter(self._paddings_of(layout)), None)
        # Other rows matter only through the batch's length, so the padding is the cause.
        if padding and same_size and not any(one.persists() for one in same_size):
            for report in reports:
                report.fields.update(padding.fields(padding.shortest), variation=Variation.PADDING)
            return None
        other = self._independent_layout(layout) if layout.axis != self._known_axis or len(layout.axes) > 1 else None
        # Another input matched the batch's size by chance, and should not have been cut.
        if other and other.axis == layout.axis and other.main in layout.axes:
            del self.reports[-len(reports) :]
            return other
        self._add_evidence(layout, reports, comparisons.get(Variation.NEIGHBOURS))
        for report in reports:
            report.fields["other_axis_fits"] = other is not None
        return other if other and other.can_be_cut() and layout.axis != self._known_axis else None

    def _independent_layout(self, mixed: Layout) -> Layout | None:
        inputs = [path for path in self._snapshot.inputs if path != self._main][:3]
        candidates = itertools.chain(
            self._layouts(self._main, 1) if mixed.axis == 0 and self._known_axis is None else (),
            (one for one in self._layouts(self._main, mixed.axis) if one.axes != mixed.axes),
            *((one for one in self._layouts(path, 0) if self._main not in one.axes) for path in inputs),
        )
        for layout in itertools.islice(candidates, _MOST_OTHER_LAYOUTS):
            if (comparisons := self._comparisons(layout)) and not self._clearest(comparisons).persists():
                return layout
        if mixed.axis == 0 and len(mixed.shape) > 1 and mixed.shape[1] > 1:
            fixed = Layout(self._sandbox, self._snapshot, self._main, {self._main: 1}, list(range(mixed.shape[1])))
            if not fixed.can_be_cut() and fixed.guess_outputs():
                comparisons = self._comparisons(fixed, same_size=True)
                if len(comparisons) == 2 and not any(one.persists() for one in comparisons.values()):
                    return fixed
        return None

    def _add_evidence(self, layout: Layout, reports: list[Report], neighbours: Comparison | None) -> None:
        """Adds evidence on whether the rows are separate samples or parts of one."""
        one_sample = layout.has_pooled_output

        def on_layer(layer: Any, args: tuple[Any, ...]) -> None:
            nonlocal one_sample
            one_sample |= _is_given_one_sample(layer, args)

        self._sandbox.on_layer = on_layer
        try:
            tables = self._tables(layout.trial(layout.rows), len(layout.rows))
            self._sandbox.on_layer = None
            tables &= self._tables(layout.trial(layout.fewer_rows), len(layout.fewer_rows))
        finally:
            self._sandbox.on_layer = None
        outputs = layout.trial(layout.rows).outputs()
        for report in reports:
            assert report.output is not None
            fields, output = report.fields, outputs[report.output]
            scores = output.numel() == len(layout.rows)
            fields["pairwise"] = scores and any(rank == 2 for _, rank in tables)
            fields["same_with_other_neighbours"] = neighbours is not None and self._keeps_values(layout, neighbours)
            fields["one_sample"] = (
                one_sample
                or fields.get("one_sample", False)
                or (fields["flat"] and bool(tables))
                or (scores and fields.get("op_class") is OpClass.SOFTMAX)  # a choice among candidates
                or layout.outputs[report.output] != 0
                or (layout.shape[1:2] == output.shape[1:2] == (1,) and not fields["flat"])  # [sequence, 1, ...]
            )

    @staticmethod
    def _keeps_values(layout: Layout, neighbours: Comparison) -> bool:
        """Whether the rows that stayed in place keep their exact values beside other neighbours."""
        index, axis = next(iter(layout.outputs.items()))
        whole, part = (trial.outputs()[index] for trial in (neighbours.whole, neighbours.part))
        return same_bits(*(output.narrow(axis, 0, len(layout.rows) // 2) for output in (whole, part)))

    def _tables(self, trial: Trial, rows: int) -> set[tuple[object, int]]:
        """The line and rank of each result that has two axes of size `rows`, as a table of all pairs does."""
        found: set[tuple[object, int]] = set()

        def observe(schema: Schema, _: object, result: Any) -> None:
            for tensor in tensors_in(result):
                if not tensor.is_nested and tensor.shape.count(rows) > 1:
                    found.add((self._sandbox.recorder.sites.here(schema.name).frames[0], tensor.dim()))

        trial.run(observer=observe)
        return found
