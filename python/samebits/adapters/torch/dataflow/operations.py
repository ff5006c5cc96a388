"""Makes a node of each op, and runs the op a second time on the precise values of its inputs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from samebits.adapters.torch import tensors
from samebits.adapters.torch.dataflow.graph import Graph, Node
from samebits.adapters.torch.dataflow.layers import Layers
from samebits.adapters.torch.dataflow.memory import geometry, is_inexact, is_plain, is_whole, widened
from samebits.adapters.torch.schemas import Schema
from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.native import FlowPhase, FlowRole, OpKind, Value
from samebits.recorder.sites import Site

_NO_ARGUMENTS = ("device", "layout", "pin_memory", "generator", "non_blocking", "memory_format")
_FLOAT32_ONLY = ("mkldnn_", "cudnn_", "_cudnn_")
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm")  # their schemas do not say that they update their statistics
_MOST_VIEWS = 8
_LONGEST_TEXT = 200
_MOST_FLIPS = 0.01  # the share of an integer result that higher precision may change

Run = Callable[[Any, Any], Any]


def _tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _replaced(value: Any, replacements: Iterator[Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return next(replacements)
    return [_replaced(item, replacements) for item in value] if isinstance(value, list | tuple) else value


def _fits(own: Any, precise: Any) -> bool:
    """Whether a precise result is usable. Higher precision may change a data-dependent shape, or flip integers."""
    if own.shape != precise.shape or not is_plain(precise):
        return False
    return is_inexact(own.dtype) or bool((own != precise).sum() <= _MOST_FLIPS * own.numel())


def _wait(result: Any) -> None:
    """Waits for a collective, whose last result is its pending work."""
    work = result[-1] if isinstance(result, tuple) else result
    if isinstance(work, torch.ScriptObject):
        work.wait()


class _Call:
    """An op's arguments by name, with the defaults filled in."""

    def __init__(self, schema: Schema, args: Any, kwargs: dict[str, Any]) -> None:
        self.schema, self.declared = schema, schema.op._schema.arguments
        self._positional = [argument.name for argument in self.declared[: len(args)]]
        self.given = dict(zip(self._positional, args, strict=True)) | kwargs
        self.written = [name for _, name in schema.written]
        if schema.name in _BATCH_NORMS and self.given["training"]:
            self.written += ["running_mean", "running_var"]
        self.unread = {argument.name for argument in self.declared[: schema.first_read]} | schema.outs
        if schema.collective:
            held = [name for name, value in self.given.items() if any(True for _ in _tensors_in(value))]
            self.written, self.unread = held[:1], set(held[:-1])
        self.precise: dict[str, Any] | None = None

    def make(self, run: Run, given: dict[str, Any]) -> Any:
        keywords = {name: value for name, value in given.items() if name not in self._positional}
        return run(tuple(given[name] for name in self._positional), keywords)

    def arguments(self) -> list[tuple[str, str]]:
        found = []
        for argument in self.declared:
            value = self.given.get(argument.name, argument.default_value)
            hidden = argument.name in _NO_ARGUMENTS or isinstance(value, torch.ScriptObject)
            if not hidden and not any(True for _ in _tensors_in(value)):
                found.append((argument.name, repr(value)[:_LONGEST_TEXT]))
        return found

    def draws(self) -> bool:
        """Whether this call draws random numbers. Attention has the sampler's tag even without dropout."""
        seeded = torch.Tag.nondeterministic_seeded in self.schema.op.tags
        has_dropout = any(argument.name == "dropout_p" for argument in self.declared)
        return seeded and (not has_dropout or bool(self.given.get("dropout_p")))

    def targets(self) -> list[Any]:
        return [tensor for name in self.written for tensor in _tensors_in(self.given.get(name)) if is_plain(tensor)]


class Operations:
    def __init__(self, recorder: Recorder, graph: Graph) -> None:
        self._recorder, self._graph = recorder, graph
        self._layers = Layers(recorder)
        self._schema = functools.cache(Schema)
        self._forward_sites: dict[int, Site] = {}  # by the number of the autograd node
        self._callers: dict[Site, dict[str, Any]] = {}
        graph.on_open.append(self._forward_sites.clear)

    def run(self, op: Any, args: Any, kwargs: dict[str, Any], run: Run) -> Any:
        graph, schema = self._graph, self._schema(op)
        call = node = None
        with graph.working():
            site, phase = self._site(schema)
            if site.in_program:
                call = _Call(schema, args, kwargs)
                node = self._before(call, site, phase)
        if call is None:
            return run(args, kwargs)
        result = call.make(run, call.given)
        with graph.working():
            if node is not None:
                self._after(call, node, result)
            elif not graph.hidden:
                self._note_view(call, site, phase, result)
        graph.close_if_full()
        return result

    def _site(self, schema: Schema) -> tuple[Site, FlowPhase]:
        """The op's site and phase. An op that autograd generates is placed at its forward op."""
        here, running = self._recorder.sites.here(schema.name), torch._C._current_autograd_node()
        if running is None:
            self._forward_sites.setdefault(torch._C._autograd._get_sequence_nr() - 1, here)
            return here, self._graph.phase
        if here.line not in (None, self._graph.backward_line):
            return here, FlowPhase.OWN_BACKWARD
        forward = self._forward_sites.get(running._sequence_nr())
        site = self._recorder.sites.at(schema.name, forward.frames, forward.op) if forward else here
        return site, FlowPhase.AUTOGRAD

    def _caller(self, site: Site) -> dict[str, Any]:
        if site not in self._callers:
            self._callers[site] = {}
            for frame in sites.library_frames():
                package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
                if package != "torch" and sites.owners[frame.f_code.co_filename] is sites.Owner.LIBRARY:
                    line = sites.describe(frame.f_code, frame.f_lineno)
                    self._callers[site] = {"library": package, "library_line": line}
                    break
        return self._callers[site]

    def _before(self, call: _Call, site: Site, phase: FlowPhase) -> Node | None:
        graph, schema = self._graph, call.schema
        for tensor in _tensors_in(list(call.given.values())):
            if tensor.requires_grad and tensor.is_leaf:
                graph.trainable[id(tensor)] = tensor
        is_read = schema.name == "_local_scalar_dense" and phase is FlowPhase.FORWARD
        if schema.kind is OpKind.HOST_DATA or (schema.ignored and not is_read and not schema.collective):
            return None
        role = FlowRole.COLLECTIVE if schema.collective else FlowRole.DRAW if call.draws() else FlowRole.OP
        node = graph.node(site, FlowRole.READ if is_read else role, phase)
        has_precise_form = not schema.name.startswith(_FLOAT32_ONLY) and schema.kind is OpKind.KERNEL
        if schema.collective:  # every rank must make the same calls
            has_precise_form = schema.name == "allreduce_" and self._recorder.step >= 0
        precise: dict[str, Any] | None = {} if has_precise_form and role is not FlowRole.DRAW and not is_read else None
        for name, value in call.given.items():
            pairs = [self._take_input(call, node, name, tensor, precise is not None) for tensor in _tensors_in(value)]
            if pairs:
                call.given[name] = _replaced(value, (own for own, _ in pairs))
            if precise is not None and all(best is not None for _, best in pairs):
                precise[name] = _replaced(value, (best for _, best in pairs)) if pairs else value
            else:
                precise = None
        call.precise = precise
        for target in call.targets() if not graph.hidden else ():
            if not is_whole(target):
                graph.keeps_rest(node, target)
        return node

    def _take_input(self, call: _Call, node: Node, name: str, tensor: Any, widen: bool) -> tuple[Any, Any]:
        """Returns the tensor that the op should get, which may be spliced, and its precise values if `widen` is set."""
        graph = self._graph
        spliced = None if graph.hidden or name in call.unread else graph.read(node, tensor)
        if not is_plain(tensor):
            return tensor, None
        if name in call.written:
            if spliced:
                graph.overwrite(tensor, spliced)
            return tensor, graph.memory(tensor).writable(tensor) if widen else None
        own, precise = spliced or (tensor, graph.memory(tensor).precise(tensor))
        return own, own.to(widened(own.dtype)) if widen and precise is None else precise

    def _after(self, call: _Call, node: Node, result: Any) -> None:
        graph, schema = self._graph, call.schema
        if schema.collective:
            _wait(result)
        targets = call.targets()
        returned = [] if schema.collective else [*_tensors_in(result)]
        precise = self._precise_results(call, returned)
        follows_own = precise is None
        for target in targets:
            if precise is None:
                graph.memory(target).take(target, None)
            graph.memory(target).summaries.clear()
        for tensor, best in zip(returned, precise or [None] * len(returned), strict=True):
            if is_plain(tensor) and not any(tensor is target for target in targets):
                follows_own |= best is not None and not _fits(tensor, best)
                graph.memory(tensor).take(tensor, best if best is not None and _fits(tensor, best) else None)
                targets.append(tensor)
        if graph.hidden:
            return
        for output, tensor in enumerate(targets):
            graph.wrote(node, tensor, output)
            unread = Value(0, tensors.dtype_names[tensor.dtype], tuple(tensor.shape))
            node.outputs.append(tensors.value(tensor) if node.role is FlowRole.DRAW else unread)
        copies = schema.name == "broadcast_"
        imprecise = follows_own and bool(node.inputs and targets) and not copies
        node.fields = {"arguments": call.arguments(), "imprecise": imprecise, **self._caller(node.site)}
        node.fields["layer"] = self._layers.running()
        graph.emit(node)

    @staticmethod
    def _precise_results(call: _Call, returned: list[Any]) -> list[Any] | None:
        """Runs the op in float64. Returns a result for each returned tensor, or None if the op cannot run so."""
        if call.precise is None:
            return None
        given = {
            name: widened(value) if isinstance(value, torch.dtype) else value for name, value in call.precise.items()
        }
        inexact = bool(returned) and is_inexact(returned[0].dtype)
        if inexact and any(argument.name == "dtype" for argument in call.declared) and given.get("dtype") is None:
            given["dtype"] = widened(returned[0].dtype)
        elif inexact and not any(is_inexact(tensor.dtype) for tensor in _tensors_in(list(given.values()))):
            given = {name: _replaced(value, (t.double() for t in _tensors_in(value))) for name, value in given.items()}
        try:
            result = call.make(lambda args, kwargs: call.schema.op(*args, **kwargs), given)
        except (RuntimeError, IndexError, TypeError):
            return None
        if call.schema.collective:
            _wait(result)
            return []
        precise = [*_tensors_in(result)]
        return precise if len(precise) == len(returned) else None

    def _note_view(self, call: _Call, site: Site, phase: FlowPhase, result: Any) -> None:
        graph, schema = self._graph, call.schema
        source = next(_tensors_in(list(call.given.values())), None)
        if phase is FlowPhase.AUTOGRAD or source is None or not is_plain(source):
            return
        if schema.kind is OpKind.HOST_DATA:
            graph.source(result, site, FlowRole.DATA)
        elif schema.name == "detach":
            graph.memory(source).detached_at = site
        elif schema.op.is_view:
            views = graph.memory(source).views
            text = ", ".join(f"{name}={value}" for name, value in call.arguments())
            path = (*views.get(geometry(source), ()), (schema.name, text, site))[-_MOST_VIEWS:]
            views.update((geometry(view), path) for view in _tensors_in(result) if geometry(view) != geometry(source))
