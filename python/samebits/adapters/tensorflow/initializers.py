"""Records variables that are initialized inside a graph, and the arms of conditionals that write and read them.

TensorFlow tries to lift the initializers out of the first trace and run them ahead of it. Where that fails they stay in
the graph, and one inside a conditional runs only when its arm is taken.
"""

import itertools
import threading
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import lift_to_graph
from tensorflow.python.ops import cond_v2

from samebits.adapters.tensorflow import releases, tensors, variables
from samebits.adapters.tensorflow.graphs import Graphs, failed_at
from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site

_WHAT = "the first values of TensorFlow's variables"
# These ops pass a variable on, or ask about it, without reading its value.
_NO_READS = ("If", "While", "Case", "PartitionedCall", "VarIsInitializedOp", "Identity")


class _Arm(NamedTuple):
    site: Site
    predicate: int
    when: bool


class _Access(NamedTuple):
    site: Site
    variable: Any
    write: bool
    arms: tuple[_Arm, ...]
    op: str = ""  # its name in the graph


class _Thread(threading.local):
    def __init__(self) -> None:
        self.arms: tuple[_Arm, ...] = ()
        self.made: dict[int, Any] = {}  # variables made since the last lifting, by the id of the handle
        self.accesses: list[_Access] = []
        self.predicates: list[Any] = []  # kept alive, so that no id is reused


class Initializers:
    def __init__(self, recorder: Recorder, graphs: Graphs) -> None:
        self._recorder, self._graphs = recorder, graphs
        self._thread = _Thread()
        self._numbers = itertools.count(1)
        self._reads: list[tuple[_Access, str]] = []  # reads of variables that were not lifted, with their names

    def install(self) -> None:
        recorder, functions = self._recorder, releases.functions
        recorder.observe(functions.UnliftedInitializerVariable, "__init__", _WHAT, self._made)
        wrap(functions.Function, "_initialize_uninitialized_variables", self._lift)
        wrap(cond_v2, "cond_v2", self._trace_arms)
        self._graphs.on_node.append(self._seen)
        recorder.on_crash.append(self._crashed)

    def _here(self, op: str) -> Site:
        """The current site with the calling library's line added, since the user's line is often just `fit`."""
        site = self._recorder.sites.here(op)
        outside = (one for one in sites.library_frames() if not one.f_code.co_filename.startswith(releases.FOLDER))
        library = [sites.describe(one.f_code, one.f_lineno)._replace(driver=True) for one in outside][:1]
        return self._recorder.sites.at(op, (*library, *(frame for frame in site.frames if not frame.library)))

    def _trace_arms(self, original: Function, pred: Any, true_fn: Any, false_fn: Any, *args: Any, **kwargs: Any) -> Any:
        thread, site = self._thread, self._here("cond")

        def in_arm(function: Function, when: bool) -> Function:
            def trace() -> Any:
                outer, thread.arms = thread.arms, (*thread.arms, _Arm(site, id(pred), when))
                try:
                    return function()
                finally:
                    thread.arms = outer
                    if thread.made:
                        thread.predicates.append(pred)

            return trace

        return original(pred, in_arm(true_fn, True), in_arm(false_fn, False), *args, **kwargs)

    def _made(self, _: None, variable: Any, /, *args: Any, **kwargs: Any) -> None:
        thread = self._thread
        if thread.arms and not tf.executing_eagerly():
            thread.made[id(variable.handle)] = variable
            thread.accesses.append(_Access(self._here("Variable"), variable, True, thread.arms))

    def _seen(self, op: Any, handles: list[int]) -> None:
        thread = self._thread
        for handle in handles if thread.made and not op.type.endswith(_NO_READS) else ():
            if (variable := thread.made.get(handle)) is not None:
                write = op.type == "AssignVariableOp"
                thread.accesses.append(_Access(self._here(op.type), variable, write, thread.arms, op.name))

    def _lift(self, original: Function, /, *args: Any) -> Any:
        thread = self._thread
        accesses, thread.made, thread.accesses, thread.predicates = thread.accesses, {}, [], []
        try:
            return original(*args)
        except lift_to_graph.UnliftableError:
            with self._recorder.guard(_WHAT):
                self._record(accesses)
            raise

    def _has_value(self, variable: Any) -> bool:
        with self._graphs.quiet():
            return tensors.has_value(variable)

    def _record(self, accesses: list[_Access]) -> None:
        made = {id(access.variable): access.variable for access in accesses}
        names = {key: variables.name_of(variable) for key, variable in made.items() if not self._has_value(variable)}
        graph = next(self._numbers)
        for access in accesses:
            if name := names.get(id(access.variable)):
                fields = {"variable": name, "write": access.write, "graph": graph, "arms": access.arms}
                self._recorder.trace.emit("access", site=access.site, **fields)
                if not access.write:
                    self._reads.append((access, name))

    def _crashed(self, error: BaseException) -> None:
        for access, name in self._reads:
            if failed_at(error, access.op) and not self._has_value(access.variable):
                self._recorder.trace.emit("access", site=access.site, variable=name)
                return
