"""Records in which module of the model each op and draw runs.

Later steps repeat the first ones, so the hooks are removed after step 1 and cost nothing from then on. They are also
removed before anything is compiled.
"""

import threading
import weakref
from typing import Any

import torch
from torch.nn.modules import module as modules

from samebits.adapters.torch import models
from samebits.recorder import reach, values
from samebits.recorder.core import Recorder

_WHAT = "the names of modules"
_LAST_STEP = 1
_MOST_CALLS = 20_000  # for programs that take no steps
_MOST_SEARCHES = 16

_sequence_number = torch._C._autograd._get_sequence_nr


class Scopes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._hooks: list[Any] = []
        self._calls = 0
        self._open: list[tuple[str, int]] = []  # each module's name, and the number of its first autograd node
        self._named_nodes: set[int] = set()
        self._names: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._searches = 0

    def install(self) -> None:
        self._hooks = [
            modules.register_module_forward_pre_hook(self._recorder.guarded(_WHAT, self._enter)),
            modules.register_module_forward_hook(self._recorder.guarded(_WHAT, self._leave), always_call=True),
        ]
        self._recorder.steps.on_step.append(self._on_step)
        self._recorder.on_fork.append(self._remove)
        self._recorder.observe(torch, "compile", _WHAT, lambda *args, **kwargs: self._remove())

    def _on_step(self) -> None:
        if self._recorder.step > _LAST_STEP:
            self._remove()

    def _remove(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        self._named_nodes.clear()
        if self._open:
            self._open.clear()
            self._say("")

    def _say(self, name: str) -> None:
        with self._recorder.guard(_WHAT):
            self._recorder.trace.emit("scope", module=name)

    def _name(self, module: Any) -> str:
        known = self._names.get(id(module))
        if known and known[0]() is module:
            return known[1]
        if self._open:  # an unknown module inside a call was made on the fly, and takes its caller's name
            return self._open[-1][0]
        self._searches += 1
        held = models.prefixed(reach.held(models.inside)) if self._searches <= _MOST_SEARCHES else []
        for prefix, root in [("", module), *reversed(held)]:
            for path, layer in models.layers(root):
                self._names[id(layer)] = weakref.ref(layer), models.join(prefix, path)
        return self._names[id(module)][1]

    def _enter(self, module: Any, inputs: object) -> None:
        if torch.compiler.is_compiling() or not self._hooks:
            return
        self._calls += 1
        if self._calls > _MOST_CALLS or threading.current_thread() is not threading.main_thread():
            self._remove()  # threads interleave in the trace, so a scope would cover other threads' ops
            return
        name = ""
        with self._recorder.guard(_WHAT):
            name = self._name(module)
        self._open.append((name, _sequence_number()))
        self._say(name)

    def _leave(self, module: Any, inputs: object, output: object = None) -> None:
        if torch.compiler.is_compiling() or not self._open:
            return
        name, first_node = self._open.pop()
        self._say(self._open[-1][0] if self._open else "")
        if name:
            self._name_gradients(name, first_node, output)

    def _name_gradients(self, name: str, first_node: int, output: object) -> None:
        """Gives the module's name to the backward ops of this call, except those that an inner module has named."""
        made = range(first_node, _sequence_number())
        waiting = [getattr(tensor, "grad_fn", None) for tensor in values.arrays_in(output)]
        visited: set[int] = set()
        while waiting:
            node = waiting.pop()
            if node is None or (number := node._sequence_nr()) not in made or number in visited:
                continue
            visited.add(number)
            waiting += [earlier for earlier, _ in node.next_functions]
            if number not in self._named_nodes:
                self._named_nodes.add(number)
                node.register_prehook(self._recorder.guarded(_WHAT, lambda _: self._say(name)))
                node.register_hook(self._recorder.guarded(_WHAT, lambda *_: self._say("")))
