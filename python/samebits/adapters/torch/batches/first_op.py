"""Finds the first op at which a row's values change, without knowing where the row lies in any tensor.

A comparison has a smaller call, such as one row alone, and a larger one. The smaller runs first, and each op's result
is kept. Then the larger runs. An op *agrees* if every vector (along the last axis) of its result also occurs among the
larger call's results for the same line and module, at any position.

The search starts at the output that differs, walks back through the ops that do not agree, and takes the earliest. So a
difference that never reaches the output is not blamed.

For a change that persists, both calls run in float64 and values are compared on a grid, which hides rounding. To locate
rounding itself, they run in their own precision and are compared exactly.
"""

from collections import defaultdict
from typing import Any

import torch

from samebits.adapters.torch import models
from samebits.adapters.torch.batches.measure import Comparison, Fields, Report, persists
from samebits.adapters.torch.batches.sandbox import memory_of
from samebits.adapters.torch.batches.snapshot import tensors_in
from samebits.adapters.torch.schemas import Schema
from samebits.adapters.torch.tensors import has_memory
from samebits.recorder.native import OpClass, OpKind
from samebits.recorder.sites import Site

_MOST_KEPT_ELEMENTS = 1 << 26
_MOST_OUTPUTS = 4
_GRID = 2.0**-24  # float64 values agree if they round to the same multiple of this, relative to their size
_STEPS_IN_ATTENTION = 8  # the most ops between attention's softmax and either of its matrix products
_CLASSES = {
    OpClass.PRODUCT: "mm addmm bmm baddbmm mv addmv dot linear matmul",
    OpClass.SOFTMAX: "_softmax _log_softmax _safe_softmax _masked_softmax softmax log_softmax logsumexp",
    OpClass.REDUCTION: "sum nansum mean std var std_mean var_mean max min amax amin aminmax median prod norm "
    "linalg_vector_norm adaptive_max_pool2d _adaptive_avg_pool2d _embedding_bag _embedding_bag_forward_only",
    OpClass.SELECTION: "select slice index gather index_select",
    OpClass.CONVOLUTION: "convolution",
}
_CLASS_OF = {name: kind for kind, names in _CLASSES.items() for name in names.split()}


def class_of(schema: Schema, args: tuple[Any, ...], layer: Any = None) -> OpClass:
    name = schema.name
    if "batch_norm" in name and any(part is True for part in args):
        keeps_statistics = len(args) > 4 and isinstance(args[3], torch.Tensor)
        return OpClass.RUNNING_BATCH_NORM if keeps_statistics else OpClass.BATCH_NORM
    if isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase):
        return OpClass.RECURRENCE
    if "attention" in name or "transformer" in name or isinstance(layer, torch.nn.MultiheadAttention):
        return OpClass.ATTENTION
    if name == "native_layer_norm":
        return OpClass.REDUCTION
    return _CLASS_OF.get(name, OpClass.ELEMENTWISE if torch.Tag.pointwise in schema.op.tags else OpClass.OTHER)


class _Node:
    """One op of the smaller call that depends on the inputs."""

    def __init__(self, number: int, site: Site, layer: Any, kind: OpClass, parents: list["_Node"]) -> None:
        self.number, self.site, self.layer, self.kind, self.parents = number, site, layer, kind, parents
        self.values: Any = None
        self.line: _Line | None = None


class _Table:
    """Hashes of the smaller call's vectors of one width at one line, and which of them the larger call has too."""

    def __init__(self, tensors: list[Any], width: int, grid: float) -> None:
        self._width, self._grid = width, grid
        self._known = torch.cat([self._keys(tensor) for tensor in tensors]).unique()
        self._found = torch.zeros(len(self._known), dtype=torch.bool)

    def _keys(self, tensor: Any) -> Any:
        numbers = tensor.cpu().double().nan_to_num(1e300, 1e301, -1e301)
        numbers = (numbers / self._grid).round() if self._grid else numbers
        bits = (numbers + 0.0).contiguous().view(torch.int64).reshape(-1, self._width)  # adding 0 makes -0 a plain zero
        mixed = (bits ^ (bits >> 29)) * (torch.arange(self._width) * 0x2545F4914F6CDD1E + 0x1B873593CC9E2D51)
        return (mixed ^ (mixed >> 32)).sum(1)

    def _places(self, keys: Any) -> Any:
        return torch.searchsorted(self._known, keys).clamp(max=len(self._known) - 1)

    def look_in(self, tensor: Any) -> None:
        keys = self._keys(tensor)
        places = self._places(keys)
        self._found[places[self._known[places] == keys]] = True

    def has_all(self, tensor: Any) -> bool:
        return bool(self._found[self._places(self._keys(tensor))].all())


def _width(tensor: Any) -> int:
    return int(tensor.shape[-1]) if tensor.dim() > 1 else 1


class _Line:
    """The results of all ops on one line of one module. They are pooled, since other shapes may run other ops there."""

    def __init__(self, exact: bool) -> None:
        self._exact = exact
        self._tensors: dict[int, list[Any]] = defaultdict(list)  # by width
        self._widths: dict[str, set[int]] = defaultdict(set)  # by op
        self._tables: dict[int, _Table] = {}
        self._by_element: _Table | None = None
        self._loose: set[tuple[str, int]] = set()  # ops and widths whose last axis differs between the two calls

    def add(self, op: str, tensor: Any) -> None:
        self._tensors[_width(tensor)].append(tensor)
        self._widths[op].add(_width(tensor))

    def _table(self, tensors: list[Any], width: int) -> _Table:
        sizes = torch.cat([tensor.flatten()[:4096].cpu().double().abs() for tensor in tensors[:64]])
        sizes = sizes[(sizes > 0) & (sizes < 1e4)]  # larger values are masks
        return _Table(tensors, width, 0 if self._exact else _GRID * (float(sizes.max()) if len(sizes) else 1.0) / 3)

    def look_in(self, op: str, tensor: Any) -> None:
        width = _width(tensor)
        if width in self._tensors:
            if width not in self._tables:
                self._tables[width] = self._table(self._tensors[width], width)
            self._tables[width].look_in(tensor)
        if others := self._widths.get(op, set()) - {width}:
            if self._by_element is None:
                self._by_element = self._table([one for group in self._tensors.values() for one in group], 1)
            self._by_element.look_in(tensor)
            self._loose.update((op, other) for other in others if width not in self._widths[op])

    def agrees(self, op: str, tensor: Any) -> bool | None:
        table = self._tables.get(_width(tensor))
        verdicts = [table.has_all(tensor)] if table else []
        if self._by_element and (op, _width(tensor)) in self._loose:
            verdicts.append(self._by_element.has_all(tensor))
        return any(verdicts) if verdicts else None


class Search:
    def __init__(self, comparison: Comparison, exact: bool) -> None:
        self._sandbox, self._exact = comparison.part.sandbox, exact
        self._names = {id(layer): path for path, layer in models.layers(comparison.part.snapshot.module)}
        self._nodes: list[_Node] = []
        self._lines: dict[object, _Line] = {}
        self._makers: dict[int, tuple[Any, _Node]] = {}  # by id; holding the tensor keeps its id from being reused
        self._writers: dict[int, _Node] = {}  # by memory
        self._room = _MOST_KEPT_ELEMENTS
        dtype = None if exact else torch.float64
        outputs = comparison.part.run(dtype, observer=self._keep, on_input=self._given)
        self._outputs = [self._sources([tensor]) for tensor in outputs]
        self._makers.clear()
        comparison.whole.run(dtype, observer=self._look)

    def _given(self, tensor: Any) -> None:
        self._makers[id(tensor)] = (
            tensor,
            _Node(-1, self._sandbox.recorder.sites.here("input"), None, OpClass.OTHER, []),
        )

    def _sources(self, tensors: list[Any]) -> list[_Node]:
        made = [self._makers[id(tensor)][1] for tensor in tensors if id(tensor) in self._makers]
        return [node for node in (*made, *(self._writers.get(memory_of(tensor)) for tensor in tensors)) if node]

    def _line(self, site: Site) -> tuple[object, ...]:
        return self._names.get(id(self._sandbox.layers[-1])), site.frames[0], site.line

    @staticmethod
    def _result(schema: Schema, result: Any) -> Any:
        """The tensor by which an op is compared, if any. Views are skipped, except those that select elements."""
        if schema.kind is not OpKind.KERNEL or (schema.ignored and schema.name not in ("select", "slice")):
            return None
        tensor = next(iter(tensors_in(result)), None)
        if tensor is not None and tensor.is_nested:
            return torch.cat(tensor.unbind()) if tensor.dim() == 3 else None
        return (
            tensor
            if tensor is not None and has_memory(tensor) and tensor.is_floating_point() and tensor.numel()
            else None
        )

    def _keep(self, schema: Schema, args: tuple[Any, ...], result: Any) -> None:
        if not (parents := self._sources(tensors_in(args))):
            return
        site, layer = self._sandbox.recorder.sites.here(schema.name), self._sandbox.layers[-1]
        node = _Node(len(self._nodes), site, layer, class_of(schema, args, layer), parents)
        self._nodes.append(node)
        for tensor in tensors_in(result):
            self._makers[id(tensor)] = tensor, node
            if schema.written:
                self._writers[memory_of(tensor)] = node
        if (tensor := self._result(schema, result)) is not None and tensor.numel() <= self._room:
            self._room -= tensor.numel()
            node.values = tensor.clone()
            node.line = self._lines.setdefault(self._line(site), _Line(self._exact))
            node.line.add(schema.name, node.values)

    def _look(self, schema: Schema, args: tuple[Any, ...], result: Any) -> None:
        if (tensor := self._result(schema, result)) is not None:
            site = self._sandbox.recorder.sites.here(schema.name)
            if line := self._lines.get(self._line(site)):
                line.look_in(schema.name, tensor)

    def origin_of(self, output: int) -> Fields:
        waiting, visited, first = list(self._outputs[output]), set(), None
        while waiting:
            node = waiting.pop()
            if node in visited:
                continue
            visited.add(node)
            agrees = node.line.agrees(node.site.op, node.values) if node.line else None
            if agrees is False and (first is None or node.number < first.number):
                first = node
            if not agrees:
                waiting += node.parents
        if first is None:
            return {}
        kind = OpClass.ATTENTION if _is_attention(first) else first.kind
        fields = {
            "origin": first.site,
            "module": self._names.get(id(first.layer), ""),
            "op_class": kind,
            "ops_before": first.number,
        }
        return fields | ({"one_sample": True} if kind is OpClass.REDUCTION and self._is_context(first) else {})

    def _is_context(self, pooled: _Node) -> bool:
        """Whether a pooled value is fed to a layer or concatenated, as in a model of sets but not in normalising."""
        derived = {pooled}
        for node in self._nodes[pooled.number + 1 :]:
            if not derived.isdisjoint(node.parents):
                only = derived.issuperset(node.parents)
                if node.site.op == "cat" or (only and node.kind is OpClass.PRODUCT):
                    return True
                if only:
                    derived.add(node)
        return False


def _joins_two(node: _Node) -> bool:
    """Whether the op is a matrix product of two values that both come from the model's inputs."""
    return node.kind is OpClass.PRODUCT and len(set(node.parents)) > 1


def _is_attention(node: _Node) -> bool:
    """Whether the op is part of hand-written attention: such a product, a softmax, and another such product."""
    level = node.parents if node.kind is OpClass.SOFTMAX or _joins_two(node) else []
    for _ in range(_STEPS_IN_ATTENTION):
        if any(_joins_two(one) if node.kind is OpClass.SOFTMAX else one.kind is OpClass.SOFTMAX for one in level):
            return True
        level = list({parent for one in level if one.kind is not OpClass.PRODUCT for parent in one.parents})
    return False


def explain(comparison: Comparison, fields: Fields) -> list[Report]:
    """Returns a report for each output whose change persists, or else one for the output that changes most."""
    fields = {**fields, "variation": comparison.variation}
    sizes = comparison.sizes()
    if not sizes:
        return [Report(fields)]
    lasting = [index for index, size in sizes.items() if persists(size)][:_MOST_OUTPUTS]
    if not lasting:
        index = max(sizes, key=comparison.differences.__getitem__)
        return [Report(fields | sizes[index], index, locate=lambda: Search(comparison, exact=True).origin_of(index))]
    search = Search(comparison, exact=False)
    return [Report(fields | sizes[index] | search.origin_of(index), index, persists=True) for index in lasting]
