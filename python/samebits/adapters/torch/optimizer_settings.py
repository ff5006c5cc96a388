"""The settings of optimizers and of their schedulers, each with the line that set it."""

import itertools
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

from torch.optim import lr_scheduler
from torch.optim import optimizer as optimizers

from samebits.adapters.torch.tensors import unobserved
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site

_WHAT = "the settings of optimizers"
_NO_SETTINGS = ("params", "param_names", "initial_lr")


class Setting(NamedTuple):
    name: str
    text: str
    site: Site


def _text(value: object) -> str:
    if values.array_kind(value):
        with unobserved():
            return repr(values.numbers(value, 1))
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, float):
        return repr(float(value))
    return repr(value) if value is None or isinstance(value, int | str) else type(value).__name__


class _WatchedGroup(dict[str, Any]):
    """A param_group that remembers on which line the user's code changed each setting."""

    recorder: Recorder
    set_at: dict[str, Site]

    def __setitem__(self, name: str, value: object) -> None:
        super().__setitem__(name, value)
        if sites.caller() is sites.Owner.USER:
            self.set_at[name] = self.recorder.sites.here("setting")

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Known:
    def __init__(self, number: int, site: Site) -> None:
        self.number, self.made_at = number, site
        self.scheduled_at: Site | None = None  # where its latest scheduler was made
        self.latest: list[Any] = []


class OptimizerSettings:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._numbers = itertools.count(1)
        self._known: weakref.WeakKeyDictionary[Any, _Known] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(optimizers.Optimizer, "__init__", _WHAT, self._made)
        for scheduler in (lr_scheduler.LRScheduler, lr_scheduler.ReduceLROnPlateau):
            recorder.observe(scheduler, "__init__", _WHAT, self._scheduled)
        optimizers.register_optimizer_step_pre_hook(recorder.guarded(_WHAT, self._before_step))

    def of(self, optimizer: Any, group: dict[str, Any]) -> list[Setting]:
        known, set_at = self._know(optimizer), getattr(group, "set_at", {})
        first_rate = group.get("initial_lr", optimizer.defaults.get("lr"))
        settings = [Setting("optimizer", type(optimizer).__name__, known.made_at)]
        if known.scheduled_at:
            settings.append(Setting("initial lr", _text(first_rate), known.made_at))
        for name, value in group.items():
            if name not in _NO_SETTINGS:
                scheduled_at = known.scheduled_at if name == "lr" else None
                settings.append(Setting(name, _text(value), set_at.get(name) or scheduled_at or known.made_at))
        return settings

    def _know(self, optimizer: Any) -> _Known:
        if optimizer not in self._known:
            self._known[optimizer] = _Known(next(self._numbers), self._recorder.sites.here("optimizer"))
        return self._known[optimizer]

    def _made(self, _: None, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        self._know(optimizer)
        given, groups = args[0] if args else kwargs.get("params"), optimizer.param_groups
        # A group that the program made itself is not replaced: it may keep that dict and change settings through it.
        made_by_user = len(groups) != 1 or (isinstance(given, Collection) and any(one is groups[0] for one in given))
        if self._recorder.settings.flow_steps and not made_by_user:
            watched = groups[0] = _WatchedGroup(groups[0])
            watched.recorder, watched.set_at = self._recorder, {}

    def _scheduled(self, _: None, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        self._know(scheduler.optimizer).scheduled_at = self._recorder.sites.here("scheduler")

    def _before_step(self, optimizer: Any, args: object, kwargs: object) -> None:
        known, groups = self._know(optimizer), optimizer.param_groups
        present = [value for group in groups for name, value in group.items() if name != "params"]
        # Compared by identity, since a setting may be a tensor, whose value is costly to compare.
        if len(present) != len(known.latest) or any(a is not b for a, b in zip(present, known.latest, strict=True)):
            known.latest = present
            settings = [setting for group in groups for setting in self.of(optimizer, group)]
            emit = self._recorder.trace.emit
            emit("optimizer_settings", site=known.made_at, optimizer=known.number, settings=settings)
