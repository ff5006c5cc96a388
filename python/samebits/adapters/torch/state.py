"""Splits the training state that a program holds into parts, each with the code that would save and restore it.

The parts are the weights, optimizer state, learning rate, buffers, copies of the weights, schedulers and generators.
"""

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from samebits.adapters.torch import models
from samebits.adapters.torch.tensors import host_digests, on_host, parameters_of, values_of
from samebits.recorder import reach, values
from samebits.recorder.checkpoints import Part, StateKind
from samebits.recorder.core import Recorder
from samebits.recorder.native import combine, digest_text
from samebits.recorder.sites import Site

_DEEPEST_ENTRY = 4
_GROUPS = frozenset({digest_text("param_groups")})  # marks an entry that holds param_groups, and so the rates
_MOST_BARE_PARAMETERS = 4  # with more parameters there is a model, and a lone tensor cannot be a copy of it


class Stored:
    """The entries of an object that was given to torch.save or came from torch.load, with the digests in each."""

    def __init__(self, root: object) -> None:
        self._entries: list[tuple[str, frozenset[int]]] = []  # subscript and digests; inner entries first
        self.tensors: set[int] = set()
        self._read("", root, 0)

    def _read(self, entry: str, node: Any, depth: int) -> frozenset[int]:
        if issubclass(type(node), torch.Tensor) or models.is_module(node):
            held = [*models.parameters(node), *models.buffers(node, True)] if models.is_module(node) else [node]
            found = frozenset(host_digests(held))
            self.tensors |= found
        elif isinstance(node, Mapping | list | tuple) and depth <= _DEEPEST_ENTRY:
            items = node.items() if isinstance(node, Mapping) else enumerate(node)
            known, tensors = len(self._entries), len(self.tensors)
            inner = [
                self._read(entry + reach.subscript(key), item, depth + 1) for key, item in items if _may_hold(item)
            ]
            found = frozenset().union(*inner)
            if len(self.tensors) == tensors:
                found |= {values.digest(node)}
            if isinstance(node, Mapping) and "param_groups" in node:  # an optimizer's state is one entry
                del self._entries[known:]
                found |= _GROUPS
        else:
            return frozenset()
        self._entries.append((entry, found))
        return found

    def locate(self, part: Part) -> None:
        entry = next((entry for entry, found in self._entries if part.contents and part.contents <= found), None)
        if entry is not None:
            part.stored, part.entry = True, entry


def _may_hold(item: object) -> bool:
    return not isinstance(item, int | float | str)


def _by_state_dict(path: str) -> tuple[str, str]:
    return f"{path}.state_dict()", f"{path}.load_state_dict({{}})"


def _unwrapped(generator: Any, method: str) -> Any:
    """Calls a generator's method without the recorder's wrapper, which would record the call as the program's."""
    return inspect.unwrap(getattr(type(generator), method))(generator)


def _generator_access(path: str, found: Any) -> tuple[object, str, str] | None:
    """The state of a generator as a program would store it, and the code to get and to set it."""
    kind, numpy, random = type(found), sys.modules.get("numpy.random"), sys.modules.get("random")
    if kind is torch.Generator or (numpy and kind is numpy.RandomState):
        return _unwrapped(found, "get_state"), f"{path}.get_state()", f"{path}.set_state({{}})"
    if numpy and kind is numpy.Generator:
        return found.bit_generator.state, f"{path}.bit_generator.state", f"{path}.bit_generator.state = {{}}"
    if random and kind is random.Random:
        return _unwrapped(found, "getstate"), f"{path}.getstate()", f"{path}.setstate({{}})"
    return None


def _global_access(family: str) -> tuple[object, str, str] | None:
    if family == "torch cpu":
        return _unwrapped(torch.default_generator, "get_state"), "torch.get_rng_state()", "torch.set_rng_state({})"
    if family == "torch cuda":
        state = _unwrapped(torch.cuda.default_generators[torch.cuda.current_device()], "get_state")
        return state, "torch.cuda.get_rng_state()", "torch.cuda.set_rng_state({})"
    module = {"numpy": "numpy.random", "random": "random"}.get(family)
    if module is None:
        return None
    package, dot, rest = module.partition(".")
    aliases = (name for name, held in vars(sys.modules["__main__"]).items() if held is sys.modules[package])
    generator = sys.modules[module].mtrand._rand if rest else sys.modules[module]._inst
    return _generator_access(next(aliases, package) + dot + rest, generator)


def _tensors_in(holder: Any) -> list[Any]:
    """The items of a list, tuple or dict that holds only tensors. Otherwise empty."""
    items = list(dict.values(holder)) if isinstance(holder, dict) else holder if type(holder) in (list, tuple) else []
    return list(items) if all(issubclass(type(item), torch.Tensor) for item in items) else []


def largest(parameters: list[Any]) -> Any:
    """The largest trainable parameter, whose digest represents all the weights."""
    return max(parameters, key=lambda parameter: (parameter.requires_grad, parameter.numel()))


class Survey:
    """One search of the program's variables for the training state that belongs with an optimizer."""

    def __init__(self, recorder: Recorder, optimizer: Any, is_file: Callable[[object], bool]) -> None:
        """`is_file` recognises the objects that were loaded or are being saved. They do not count as live state."""
        self._recorder, self._optimizer = recorder, optimizer
        self._parameters = parameters_of(optimizer)
        self._trained = set(map(id, self._parameters))
        held = list(reach.held(lambda path, found: [] if is_file(found) else models.inside(path, found)))
        self.holder = next((path for path, found in held if is_file(found)), "")
        self._held = [(path, found) for path, found in held if not is_file(found)]
        self._roots = models.outermost(self._held)
        self.model = next(
            (root for root in self._roots if self._trained & set(map(id, models.parameters(root[1])))), None
        )
        self.schedulers = [
            (path, found)
            for path, found in self._held
            if issubclass(type(found), torch.optim.lr_scheduler.LRScheduler)
            and vars(found).get("optimizer") is optimizer
        ]

    def parts(self, made_at: Site, past_weights: set[int]) -> list[Part]:
        """All parts, with keys that pair them across runs.

        A global generator's key is its name. Any other is made from the part's kind, its own key if it has one, and its
        position among the parts that agree in both.
        """
        parts = [*self._of_optimizer(made_at), *self.buffers(), *self._copies(past_weights), *self._others()]
        counts: Counter[tuple[int, int]] = Counter()
        for part in parts:
            counts[part.kind, part.key] += 1
            part.key = combine(part.kind, part.key, counts[part.kind, part.key])
        return [*parts, *self._global_generators()]

    def _of_optimizer(self, made_at: Site) -> Iterator[Part]:
        optimizer, weights = self._optimizer, host_digests(self._parameters)
        code = _by_state_dict(self.model[0]) if self.model else ("", "")
        yield Part("weights", StateKind.WEIGHTS, values.in_any_order(weights), *code, contents=frozenset(weights))
        path = next((path for path, found in self._held if found is optimizer), "optimizer")
        part = Part("optimizer state", StateKind.OPTIMIZER, 0, *_by_state_dict(path), made_at=made_at)
        states = [optimizer.state.get(parameter, {}) for parameter in self._parameters]
        if any(states):
            slots = [values.digest([(name, on_host(state[name])) for name in sorted(state)]) for state in states]
            part.digest = values.in_any_order([combine(*pair) for pair in zip(weights, slots, strict=True)])
            part.elements = values.in_any_order(slots)
            part.contents = frozenset(host_digests(list(values.arrays_in(states))))
        yield part
        rates = values.digest([group.get("lr") for group in optimizer.param_groups])
        yield Part("learning rate", StateKind.RATE, rates, *_by_state_dict(path), contents=_GROUPS)

    def buffers(self) -> list[Part]:
        return buffer_parts(*self.model) if self.model else []

    def _copies(self, past_weights: set[int]) -> Iterator[Part]:
        shape = largest(self._parameters).shape
        memory = {tensor.data_ptr() for tensor in self._parameters}
        candidates = [(path, models.parameters(root), _by_state_dict(path)) for path, root in self._roots]
        candidates += [(path, _tensors_in(found), (path, f"{path} = {{}}")) for path, found in self._held]
        if len(self._parameters) <= _MOST_BARE_PARAMETERS:
            bare = [(path, found) for path, found in self._held if type(found) is torch.Tensor]
            candidates += [(path, [found], (path, f"{path} = {{}}")) for path, found in bare]
        for path, tensors, code in candidates:
            alike = [tensor for tensor in tensors if tensor.shape == shape and tensor.data_ptr() not in memory]
            if alike and not any(id(tensor) in self._trained for tensor in tensors):
                memory.update(tensor.data_ptr() for tensor in tensors)
                held = host_digests(tensors)
                part = Part(path, StateKind.COPY, combine(*held), *code, key=len(held), contents=frozenset(held))
                part.snapshot = not past_weights.isdisjoint(value.digest for value in values_of(alike))
                yield part

    def _others(self) -> Iterator[Part]:
        for path, scheduler in self.schedulers:
            yield schedule_part(path, scheduler)
        for path, found in self._held:
            if access := _generator_access(path, found):
                digest = values.digest(access[0])
                yield Part(path, StateKind.GENERATOR, digest, *access[1:], contents=frozenset({digest}))
            elif issubclass(type(found), torch.optim.Optimizer) and found is not self._optimizer and found.state:
                slots = host_digests(list(values.arrays_in(list(found.state.values()))))
                code = _by_state_dict(path)
                yield Part(path, StateKind.OTHER, values.in_any_order(slots), *code, contents=frozenset(slots))

    def _global_generators(self) -> Iterator[Part]:
        recorder = self._recorder
        for generator, digest in recorder.generators.global_states.items():
            if generator.announced_in is recorder.trace and generator.step >= 0:
                part = Part(generator.owner, StateKind.GENERATOR, digest(), key=digest_text(generator.owner))
                if access := _global_access(generator.family):
                    state, getter, setter = access
                    part = replace(part, contents=frozenset({values.digest(state)}), getter=getter, setter=setter)
                yield part


def buffer_parts(path: str, model: Any) -> list[Part]:
    copying = f"[buffer.copy_(saved) for buffer, saved in zip({path}.buffers(), {{}})]"
    parts = []
    for persistent, name, kind, code in (
        (True, "buffers", StateKind.BUFFERS, _by_state_dict(path)),
        (False, "non-persistent buffers", StateKind.TRANSIENT_BUFFERS, (f"list({path}.buffers())", copying)),
    ):
        if held := models.buffers(model, persistent):
            found = host_digests(held)
            # The shapes are the key, so that a cache that has grown is not compared with its earlier contents.
            shapes = values.digest([tuple(one.shape) for one in held])
            parts.append(Part(name, kind, combine(*found), *code, key=shapes, contents=frozenset(found)))
    return parts


def schedule_part(path: str, scheduler: Any) -> Part:
    part = Part(path, StateKind.SCHEDULE, 0, *_by_state_dict(path))
    numbers = {name: value for name, value in vars(scheduler).items() if isinstance(value, int | float)}
    part.digest = values.digest(numbers)
    if type(scheduler).state_dict.__module__ == torch.optim.lr_scheduler.__name__:  # so it runs no user code
        part.contents = frozenset({values.digest(scheduler.state_dict())})
    return part
