"""The replay that `audit --capsules` asks for: it runs up to one op, makes that op's capsule, and ends."""

import fcntl
import os
from pathlib import Path
from typing import Any

import torch

from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.ops import OpRecorder
from samebits.adapters.torch.tensors import unobserved
from samebits.recorder import hooks
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site

REQUEST = "SAMEBITS_CAPTURE"


class OpCapturer(OpRecorder):
    def __init__(self, recorder: Recorder, lineage: Lineage) -> None:
        super().__init__(recorder, lineage)
        step, identity, self._op, threads, reference_threads, folder = os.environ[REQUEST].split(" ", 5)
        self._step, self._identity, self._folder = int(step), int(identity, 16), Path(folder)
        self._threads = {"threads": int(threads), "reference_threads": int(reference_threads)}
        self._issued: dict[int, list[int]] = {}  # by thread: the identities of the current op's results
        hooks.wrap(recorder, "identity", self._note_identity)
        self._dispatch = self._watch

    def _note_identity(self, original: hooks.Function, site: Site) -> int:
        identity: int = original(site)
        self._issued.get(self.recorder.context.thread, []).append(identity)
        return identity

    def _watch(self, mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = isinstance(op, torch._ops.OpOverload) and op._schema.name.partition("::")[2] == self._op
        if not named or self.recorder.steps.current != self._step:
            return self._dispatcher.dispatch(mode, op, types, args, kwargs)
        # An op gets its identity only after it has run, and by then it may have written to its inputs.
        described: tuple[dict[str, Any], list[Any]] | Exception
        try:
            from samebits.capsules import store  # needs NumPy, which may not be installed

            with unobserved():
                described = store.describe(op, args, kwargs or {})
        except (Exception, SystemExit) as error:
            described = error if isinstance(error, Exception) else ImportError("NumPy is not installed")
        issued = self._issued[self.recorder.context.thread] = []
        result = self._dispatcher.dispatch(mode, op, types, args, kwargs)
        if self._identity in issued:
            self._take_turn(described, issued.index(self._identity))
        return result

    def _take_turn(self, described: tuple[dict[str, Any], list[Any]] | Exception, output: int) -> None:
        """Lets one rank at a time try to make the capsule, and exits once one has succeeded.

        Every rank runs this op, but only some may have inputs that show the fault. A rank that fails keeps running: if
        it exited, the launcher would kill the others before they had tried.
        """
        made = self._folder / "own-values"
        self.recorder.context.muted += 1
        try:
            with (self._folder / "turn").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                if not made.exists():
                    self._make(described, output)
        finally:
            self.recorder.context.muted -= 1
        if made.exists():
            os._exit(1)  # as a failure, so that a launcher ends the other processes

    def _make(self, described: tuple[dict[str, Any], list[Any]] | Exception, output: int) -> None:
        try:
            if isinstance(described, Exception):
                raise described
            from samebits.capsules import store

            call, inputs = described
            with unobserved(), hooks.untraced():
                store.make(self._folder, {**call, **self._threads, "output": output}, inputs)
        except Exception as error:
            (self._folder / "refusal").write_text(str(error))
