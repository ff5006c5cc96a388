"""The one object that adapters talk to."""

from typing import Any, cast

from samebits.recorder.ancestry import Ancestry
from samebits.recorder.cells import is_cell
from samebits.recorder.clock import Clock
from samebits.recorder.entropy import Entropy
from samebits.recorder.generators import Generators
from samebits.recorder.journal import Journal
from samebits.recorder.native import Outcome
from samebits.recorder.results import Results
from samebits.recorder.settings import Settings
from samebits.recorder.sites import frame_at, raised_at
from samebits.recorder.steps import Steps
from samebits.recorder.trace import Trace


class Recorder(Journal):
    def __init__(self, settings: Settings, name: str, role: str, rank: int) -> None:
        super().__init__(settings, name, role, rank)
        self.steps = Steps(self, lambda out_of_time: self.finish(Outcome.STOPPED, out_of_time=out_of_time))
        self.results = Results(self)
        self.ancestry = Ancestry(self)
        self.clock = Clock(self, self.ancestry)
        self.entropy = Entropy(self, self.ancestry, self.clock)
        self.generators = Generators(self, self.ancestry, self.clock)
        self.steps.on_step.append(self.generators.on_step)

    def restart_in_child(self, name: str) -> None:
        """Starts a new trace in a child process. The parent's trace is left as it is."""
        self.trace = Trace(self.settings, self.details, name, "helper", self.trace.rank)
        self.context.thread = self.context.strand = 0
        self.context.ordinals = {}
        self.results.clear()
        self.trace.starting_step = self.step

    def finish(self, outcome: Outcome, error: BaseException | None = None, out_of_time: bool = False) -> None:
        for callback in self.on_crash if error else ():
            with self.guard("the cause of the crash"):
                callback(cast(BaseException, error))
        while self.on_finish:
            with self.guard("the end of the run"):
                self.on_finish.pop()()
        with self.guard("the end of the run"):
            self.trace.end(
                outcome=outcome,
                digest=self.results.digest(),
                out_of_time=out_of_time,
                **(describe_error(error) if error else {}),
            )


def describe_error(error: BaseException) -> dict[str, Any]:
    fields: dict[str, Any] = {"message": f"{type(error).__name__}: {error}"}
    frames = raised_at(error)
    if isinstance(error, SyntaxError) and error.filename and is_cell(error.filename):
        fields["message"] = f"{type(error).__name__}: {error.msg}"
        frames = (frame_at(error.filename, error.lineno or 0, ""),)
    if frames:
        fields.update(file=frames[0].file, line=frames[0].line, cell=frames[0].cell)
    return fields
