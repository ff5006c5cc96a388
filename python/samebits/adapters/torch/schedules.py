"""Checks the learning rate of a job that resumes from a checkpoint within one process.

A scheduler that starts over may be harmless, as an exponential one is. So a copy of the scheduler from the time of the
save (the *shadow*) is stepped beside the new one, and their rates are compared. A schedule that calls the program's own
code cannot be stepped safely. It is reported if it repeats the earlier job's first rates (its *opening*).
"""

import copy
import warnings
from types import SimpleNamespace
from typing import Any

from torch.optim import lr_scheduler

from samebits.adapters.torch.state import schedule_part
from samebits.recorder import reach
from samebits.recorder.checkpoints import Part, StateKind
from samebits.recorder.core import Recorder

_OPENING = 2  # how many distinct rates make up an opening


def _rate(optimizer: Any) -> float:
    rate = optimizer.param_groups[0].get("lr")
    return float(rate) if isinstance(rate, int | float) else 0.0


def _is_plain(scheduler: Any) -> bool:
    """Whether we can step a copy of this scheduler: it needs no argument and calls none of the program's code."""
    held = vars(scheduler)
    return (
        type(scheduler).__module__ == lr_scheduler.__name__
        and not isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        and not (held.get("lr_lambdas") or held.get("_scale_fn_custom"))
        and all(map(_is_plain, held.get("_schedulers", ())))
    )


def _leading(schedulers: list[reach.Held]) -> reach.Held | None:
    """The scheduler that drives others, such as a SequentialLR, or else the one that has counted furthest."""
    counted = [held for held in schedulers if "last_epoch" in vars(held[1])]
    return max(counted, key=lambda held: ("_schedulers" in vars(held[1]), held[1].last_epoch), default=None)


class Course:
    """The first rates of one optimizer."""

    def __init__(self) -> None:
        self.opening: list[float] = []
        self.cyclic = False
        self._latest: float | None = None

    def see(self, optimizer: Any) -> None:
        rate = _rate(optimizer)
        if rate != self._latest:
            self._latest = rate
            self.cyclic |= rate in self.opening
            if len(self.opening) < _OPENING:
                self.opening.append(rate)


class SavedSchedule:
    def __init__(self, optimizer: Any, course: Course, schedulers: list[reach.Held]) -> None:
        self.rate = _rate(optimizer)
        self.opening = [] if course.cyclic else list(course.opening)
        self.part = Part("learning rate", StateKind.RATE, 0)
        self.position: int | None = None
        self.shadow: Any = None
        if leading := _leading(schedulers):
            path, scheduler = leading
            self.part, self.position = schedule_part(path, scheduler), scheduler.last_epoch
            if _is_plain(scheduler) and (len(schedulers) == 1 or "_schedulers" in vars(scheduler)):
                groups = [{**group, "params": []} for group in optimizer.param_groups]
                stand_in = SimpleNamespace(param_groups=copy.deepcopy(groups), step=None)
                self.shadow = copy.deepcopy(scheduler, {id(optimizer): stand_in})


class Watch:
    def __init__(self, recorder: Recorder, saved: SavedSchedule, schedulers: list[reach.Held]) -> None:
        self._recorder, self._saved = recorder, saved
        self._shadow = copy.deepcopy(saved.shadow)
        leading = _leading(schedulers)
        self._scheduler: Any = leading[1] if leading else None
        self._position = self._scheduler.last_epoch if self._scheduler else None
        self.active = self._position is None or (saved.position is not None and self._position < saved.position)

    def see(self, optimizer: Any, course: Course) -> None:
        saved, rate = self._saved, _rate(optimizer)
        if self._scheduler is None:
            self.active = len(course.opening) < _OPENING
            if not self.active and course.opening == saved.opening and saved.rate != saved.opening[0]:
                self._report(rate, replayed=True)
            return
        taken, self._position = self._scheduler.last_epoch - self._position, self._scheduler.last_epoch
        if taken not in (0, 1):  # the program moved the scheduler to its position itself
            self.active = False
        elif self._shadow is None:
            self.active = len(course.opening) < _OPENING
            if rate != saved.rate and rate in saved.opening:
                self._report(rate, replayed=True)
        else:
            if taken:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._shadow.step()
            if rate != (expected := _rate(self._shadow.optimizer)):
                self._report(rate, expected=expected)

    def _report(self, rate: float, **fields: object) -> None:
        self.active = False
        self._recorder.trace.emit("schedule_break", schedule=self._saved.part.fields(), rate=rate, **fields)
