"""The state of training around torch.save and torch.load.

It is taken just before the next update, a point that an unbroken and a resumed run both pass.
"""

import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from samebits.adapters.host.files import record_file
from samebits.adapters.torch.tensors import parameters_of, values_of
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.native import combine
from samebits.recorder.sites import Site


class _Progress(NamedTuple):
    """A save that is meant to be resumed from."""

    site: Site
    step: int
    optimizer_made_at: Site
    state: dict[str, int]


def _is_for_resuming(saved: object) -> bool:
    """It holds a counter, or the state of an optimizer."""
    parts = saved.values() if isinstance(saved, Mapping) else ()
    return any(type(part) is int or (isinstance(part, dict) and "param_groups" in part) for part in parts)


def _state_of(optimizer: Any) -> dict[str, int]:
    parameters = parameters_of(optimizer)
    slots = [sorted(optimizer.state.get(parameter, {}).items()) for parameter in parameters]
    return {
        "weights": combine(*[value.digest for value in values_of(parameters)]),
        "optimizer state": values.digest(slots) if any(slots) else 0,
    }


class Checkpoints:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._saved_at: Site | None = None
        self._loaded_at: Site | None = None
        self._latest: tuple[weakref.ref[Any], Site] | None = None  # the optimizer that stepped last, and its making
        self._progress: _Progress | None = None

    def install(self) -> None:
        self._recorder.observe(torch, "save", "checkpoints", self._saved)
        self._recorder.observe(torch, "load", "checkpoints", self._loaded)

    def _saved(self, _: None, obj: object, f: object, *args: Any, **kwargs: Any) -> None:
        recorder = self._recorder
        record_file(recorder, f, written=True)
        self._saved_at = recorder.sites.here("save")
        if _is_for_resuming(obj) and self._latest and (optimizer := self._latest[0]()):
            self._progress = _Progress(
                self._saved_at, recorder.steps.current - 1, self._latest[1], _state_of(optimizer)
            )

    def _loaded(self, *args: Any, **kwargs: Any) -> None:
        self._loaded_at = self._recorder.sites.here("load")

    def before_step(self, optimizer: Any, made_at: Site, first: bool) -> None:
        self._latest = weakref.ref(optimizer), made_at
        if self._loaded_at and first:
            # The same code starts again within this process, so there is no unbroken run: give the state as saved.
            saved = self._progress
            if saved and saved.optimizer_made_at.line == made_at.line:
                self._recorder.trace.emit(
                    "checkpoint", site=saved.site, step=saved.step, state=saved.state, weights=saved.state["weights"]
                )
            self._emit(self._loaded_at, optimizer, restored=True)
        elif self._saved_at:
            self._emit(self._saved_at, optimizer, restored=False)
        self._saved_at = self._loaded_at = None

    def _emit(self, site: Site, optimizer: Any, restored: bool) -> None:
        recorder = self._recorder
        state = _state_of(optimizer)
        state["learning rate"] = values.digest([group.get("lr") for group in optimizer.param_groups])
        for generator, digest in recorder.generators.global_states.items():
            if generator.announced_in is recorder.trace and generator.step >= 0:
                state[generator.owner] = digest()
        recorder.trace.emit(
            "checkpoint",
            site=site,
            restored=restored,
            step=recorder.steps.current - 1,
            state=state,
            weights=state["weights"],
        )
