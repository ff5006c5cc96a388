"""Observes functions that a framework traces once and runs often, and in the same way when they run eagerly.

Python code inside such a function runs only during tracing, so ordinary hooks see nothing of later executions. A
`Region` is seen only from outside, by its inputs and results. `Staging` is for frameworks that also allow a *tap*: an
op inside the traced function that calls back with values at each execution.

A tap runs on the framework's threads, in any order, so it only queues a *report*. When the outermost call returns, the
reports are sorted into program order and become events. A step can end only there. Eager execution takes the same path,
so the events of the two modes can be aligned.

A host draw made during tracing is *frozen*: its value is a constant of the graph. Its event is kept and written again
at each execution, so that the rules see the repeat.
"""

import collections
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.handles import Handles
from samebits.recorder.hooks import untraced
from samebits.recorder.native import GapKind, OpKind, Value, combine
from samebits.recorder.sites import Frame, Site

T = TypeVar("T")
Frames = tuple[Frame, ...]

_SAMPLED_STEPS = 4
_SAMPLED_PER_ARRAY = 64
_SAMPLE_SIZE = 2048
_SAMPLED_PER_STEP = 3
_REGION_SAMPLE_SIZE = 256


def user_frames(frames: Sequence[Frame]) -> Frames:
    return tuple(frame for frame in frames if not frame.library)


def is_float(value: Value) -> bool:
    return "float" in value.dtype


@contextmanager
def _freezing(recorder: Recorder, is_tracing: Callable[[], bool]) -> Iterator[list[dict[str, Any]]]:
    """Collects the host draws that become constants."""
    context = recorder.context
    outer = context.frozen_draws, context.is_tracing
    frozen: list[dict[str, Any]] = []
    context.frozen_draws, context.is_tracing = frozen, is_tracing
    try:
        yield frozen
    finally:
        context.frozen_draws, context.is_tracing = outer


class Region:
    """A compiled function that is seen only from outside. Create it where the program asks for the compilation."""

    def __init__(self, recorder: Recorder, compiler: str) -> None:
        self._recorder, self._compiler = recorder, compiler
        self.site = recorder.sites.here(compiler)
        self._executions: collections.Counter[int] = collections.Counter()  # by step
        self._frozen_draws: list[dict[str, Any]] = []

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Host draws made inside become constants, so every later execution repeats them."""
        with _freezing(self._recorder, lambda: True) as self._frozen_draws:
            yield

    def run(self, call: Callable[[], T], arguments: object) -> T:
        recorder = self._recorder
        recorder.gap(
            f"compiled code ({self._compiler})", "only what enters and leaves it is compared", GapKind.COMPILED
        )
        inputs: list[int] = []
        with recorder.guard(self._compiler):
            inputs = [values.digest(array) for array in values.arrays_in(arguments)]
        recorder.context.muted += 1
        try:
            with untraced():  # a compiler would take our line tracer for part of the program
                result = call()
        finally:
            recorder.context.muted -= 1
        with recorder.guard(self._compiler):
            self._record(inputs, result)
        return result

    def _record(self, inputs: list[int], result: object) -> None:
        recorder = self._recorder
        step = min(recorder.steps.current, _SAMPLED_STEPS)
        self._executions[step] += 1
        for fields in () if recorder.settings.eager else self._frozen_draws:
            recorder.generators.emit(fields, frozen=True, caller=self.site)
        for array in values.arrays_in(result):
            identity, output = recorder.identity(self.site), values.value_of(array)
            recorder.trace.op(self.site, identity, inputs, output, OpKind.COMPILED)
            if step < _SAMPLED_STEPS and self._executions[step] <= _SAMPLED_PER_STEP:
                sample = values.numbers(array, _REGION_SAMPLE_SIZE)
                recorder.trace.emit("probe", site=self.site, identity=identity, output=output, sample=sample)


class Staged:
    """A function that the framework traces."""

    def __init__(self, op: str, function: object = None) -> None:
        self.op = op
        inner = inspect.unwrap(getattr(function, "__func__", function)) if callable(function) else None
        self._function = weakref.ref(inner) if inspect.isfunction(inner) else lambda: None
        self.frozen: list[dict[str, Any]] = []  # the host draws of the latest tracing that made any
        self.trains = False  # it takes a gradient or applies one
        self.loops = False  # one call loops over many training steps
        self.constants: dict[str, object] | None = None

    @property
    def function(self) -> Any:
        return self._function()

    def definition(self) -> Frames:
        code = getattr(self.function, "__code__", None)
        return user_frames([sites.describe(code, code.co_firstlineno)]) if code else ()

    def constants_changed(self) -> bool:
        """Whether a Python number that the function reads from a global or a closure changed since the last call."""
        code = getattr(self.function, "__code__", None)
        if not code:
            return False
        function = self.function
        outside = {name: function.__globals__.get(name) for name in code.co_names}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                outside[name] = cell.cell_contents
            except ValueError:
                continue
        before = self.constants
        self.constants = {name: value for name, value in outside.items() if isinstance(value, int | float)}
        return before is not None and before != self.constants


class Call:
    """An outermost call, or a function that a dataset runs by itself."""

    def __init__(self, entered: Frames, frames: Frames | None = None) -> None:
        self.entered = entered  # the caller's stack; places omit it, since other lines may call the same trace
        self.frames = entered if frames is None else frames
        self.variant = "plain"
        self.trains = False  # known once it has returned
        self.seen: list[int] = []  # digests of what the taps saw


class Place(NamedTuple):
    """A place inside a traced function."""

    op: str
    frames: Frames
    forward_op: str = ""
    whole: bool = False  # the frames are complete, so the call's are not added


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call: Call | None = None
        self.running: list[Staged] = []


class Staging:
    def __init__(self, recorder: Recorder, is_tracing: Callable[[], bool]) -> None:
        self._recorder, self._is_tracing = recorder, is_tracing
        self.thread = _Thread()
        self.handles = Handles(recorder)
        self.order = itertools.count(1)  # numbers the taps in program order
        self._reports: collections.deque[tuple[tuple[int, int], Callable[[Call], None]]] = collections.deque()
        recorder.on_finish.append(self.drain)

    def stack(self) -> Frames:
        return user_frames(self._recorder.sites.here("call").frames)

    def place(self, op: str, entry: Frames = ()) -> Place:
        """The current place. `entry` is the library function that the user's line called, if that says more."""
        frames, call = self.stack(), self.thread.call
        if call and call.entered and frames[-len(call.entered) :] == call.entered:
            frames = frames[: -len(call.entered)]
        return Place(op, (*entry, *frames))

    def site(self, place: Place, call: Call) -> Site:
        frames = place.frames if place.whole else (*place.frames, *call.frames)
        return self._recorder.sites.at(place.op, frames, place.forward_op)

    def report(self, order: int, record: Callable[[Call], None], shard: int = 0) -> None:
        """Queues a report, which `drain` records in the given order. Any thread may call this."""
        self._reports.append(((order, shard), record))

    def drain(self, call: Call | None = None) -> None:
        reports = [self._reports.popleft() for _ in range(len(self._reports))]
        call = call or Call(())
        for _, record in sorted(reports, key=lambda report: report[0]):
            with self._recorder.guard("some draws and ops in compiled code"):
                record(call)

    def keep_time(self) -> None:
        """Ends a run that has used up its time. The reports of the unfinished call are dropped."""
        if self._recorder.steps.is_out_of_time():
            self._reports.clear()
            self._recorder.steps.stop_out_of_time()

    def differentiating(self) -> None:
        """Notes that the running functions take a gradient, or apply one."""
        for staged in self.thread.running:
            staged.trains = True

    def outermost(self, call: Call) -> AbstractContextManager[None]:
        """Encloses an outermost call, until its taps have run."""
        return self.handles.call(self._recorder.sites.at("call", call.frames))

    @contextmanager
    def inside(self, call: Call) -> Iterator[None]:
        outer, self.thread.call = self.thread.call, call
        line_tracer = sys.gettrace()
        sys.settrace(None)  # the lines that our tracer would see differ between the modes
        try:
            yield
        finally:
            sys.settrace(line_tracer)
            self.thread.call = outer

    def freezing(self) -> AbstractContextManager[list[dict[str, Any]]]:
        return _freezing(self._recorder, self._is_tracing)

    @contextmanager
    def running(self, staged: Staged, compiled: bool) -> Iterator[None]:
        """Encloses every call of a staged function, outermost or not."""
        self.keep_time()
        self.thread.running.append(staged)
        try:
            if compiled:
                with self.freezing() as frozen:
                    yield
                staged.frozen = frozen or staged.frozen
            else:
                yield
        finally:
            self.thread.running.pop()
        if self.thread.running and staged.trains:
            self.differentiating()
        enclosing = self._recorder.context.frozen_draws
        if enclosing is not None:
            enclosing += staged.frozen
        elif staged.frozen:
            self.replay(staged.frozen, self._recorder.sites.here(staged.op))

    def replay(self, frozen: list[dict[str, Any]], caller: Site) -> None:
        def record(call: Call) -> None:
            for fields in frozen:
                self._recorder.generators.emit(fields, frozen=True, caller=caller)
                call.seen.append(fields["value"].digest)

        self.report(0, record)

    def boundary(self, staged: Staged, call: Call, inputs: list[int], outputs: list[tuple[Any, Value]]) -> Site:
        """Records an outermost call's inputs and results, after `drain`. Returns the site of its function."""
        recorder = self._recorder
        site = recorder.sites.at(staged.op, staged.definition() or call.frames)
        # Differences are measured over all the results together, since one result alone may be pure rounding noise.
        floats = [(array, value) for array, value in outputs if is_float(value)]
        coarsest = min((value.dtype for _, value in floats), key=lambda dtype: dtype[-2:], default="")
        together = Value(combine(*[value.digest for _, value in outputs]), coarsest)
        identity, inputs = recorder.identity(site), [*inputs, *call.seen]
        changed = staged.constants_changed()
        recorder.trace.op(site, identity, inputs, together, OpKind.COMPILED, host_inputs=int(changed))
        if changed or recorder.steps.current < _SAMPLED_STEPS:
            sampled = [array for array, _ in floats or outputs][: _SAMPLE_SIZE // 4]
            most = max(4, min(_SAMPLED_PER_ARRAY, _SAMPLE_SIZE // max(1, len(sampled))))
            sample = [number for array in sampled for number in values.numbers(array, most)]
            recorder.trace.emit("probe", site=site, identity=identity, output=together, sample=sample)
        for _, value in outputs:
            recorder.trace.op(site, recorder.identity(site), [together.digest], value, OpKind.COMPILED)
        return site

    def loss_among(self, outputs: list[tuple[Any, Value]]) -> None:
        scalars = [array for array, value in outputs if is_float(value) and not value.shape]
        if scalars:
            self._recorder.results.metric("loss", scalars[0])
