"""The one object that adapters talk to."""

from typing import Any

from samebits.recorder.ancestry import Ancestry
from samebits.recorder.clock import Clock
from samebits.recorder.entropy import Entropy
from samebits.recorder.generators import Generators
from samebits.recorder.journal import Journal
from samebits.recorder.native import Outcome
from samebits.recorder.results import Results
from samebits.recorder.settings import Settings
from samebits.recorder.sites import Owner, describe, owners
from samebits.recorder.steps import Steps
from samebits.recorder.trace import Trace


class Recorder(Journal):
    def __init__(self, settings: Settings, name: str, role: str, rank: int) -> None:
        super().__init__(settings, name, role, rank)
        self.steps = Steps(self, lambda: self.finish(Outcome.STOPPED))
        self.results = Results(self)
        self.ancestry = Ancestry(self)
        self.clock = Clock(self, self.ancestry)
        self.entropy = Entropy(self, self.ancestry, self.clock)
        self.generators = Generators(self, self.ancestry, self.clock)
        self.steps.on_step.append(self.generators.on_step)

    def restart_in_child(self, name: str) -> None:
        """After a fork. The parent's trace is left as it is."""
        self.trace = Trace(self.settings, self.details, name, "helper", self.trace.rank)
        self.context.thread = self.context.strand = 0
        self.context.ordinals = {}
        self.results.clear()
        self.trace.starting_step = self.step

    def finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        while self.on_finish:
            with self.guard("the end of the run"):
                self.on_finish.pop()()
        with self.guard("the end of the run"):
            self.trace.end(outcome=outcome, digest=self.results.digest(), **(describe_error(error) if error else {}))


def describe_error(error: BaseException) -> dict[str, Any]:
    fields: dict[str, Any] = {"message": f"{type(error).__name__}: {error}"}
    traceback = error.__traceback__
    while traceback:
        code = traceback.tb_frame.f_code
        if owners[code.co_filename] is Owner.USER:
            fields["file"], fields["line"] = describe(code, traceback.tb_lineno)[:2]
        traceback = traceback.tb_next
    return fields
