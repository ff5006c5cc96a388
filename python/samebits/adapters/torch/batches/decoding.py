"""Compares a decoding step that uses a cache with one pass over the whole sequence.

A call *continues* the previous one if its arguments or the model hold values that the previous call made, unchanged. A
beam search reorders its cache, and so ends the sequence. The whole pass is the first call made again, with the tokens
of all the steps.
"""

from typing import Any

import torch

from samebits.adapters.torch import tensors
from samebits.adapters.torch.batches.first_op import explain
from samebits.adapters.torch.batches.layouts import is_binary
from samebits.adapters.torch.batches.measure import Blocked, Comparison, Report, Trial
from samebits.adapters.torch.batches.rows import disturbed
from samebits.adapters.torch.batches.sandbox import Sandbox
from samebits.adapters.torch.batches.snapshot import Path, Snapshot, same_bits
from samebits.recorder.native import Obstacle, Variation

PROBED_STEPS = (1, 2, 8)


def _state(snapshot: Snapshot, without: Path | None) -> dict[Any, int]:
    """Digests of the float tensors in the arguments and the model, except masks, by their keys in the snapshot."""
    found: dict[Any, Any] = {key: copy for key, (_, copy) in snapshot.held.items()}
    found |= snapshot.inputs
    return {
        key: tensors.digest(tensor)
        for key, tensor in found.items()
        if key != without and tensor.is_floating_point() and not is_binary(tensor)
    }


def _differing_axis(long: Any, short: Any) -> int | None:
    axes = [at for at, (a, b) in enumerate(zip(long, short, strict=False)) if a != b]
    return axes[0] if len(axes) == 1 and len(long) == len(short) and long[axes[0]] > short[axes[0]] else None


class Decoding:
    """One sequence of calls of a model, in which each call continues the one before."""

    def __init__(self, first: Snapshot, main: Path) -> None:
        self._first, self._main = first, main
        self._tokens = [first.inputs[main]]
        self._steps: list[dict[Path, Any]] = []
        self._given = set(_state(first, None).values())
        self._left: set[int] = set()
        self._axis: int | None = None
        self._cache: list[Any] = []  # keys of the tensors that the latest call got from the one before

    @property
    def steps(self) -> int:
        return len(self._steps)

    def returned(self, after: Snapshot) -> None:
        """Notes what the latest call left behind. `after` is a snapshot of its arguments and its result."""
        self._left = set(_state(after, None).values())

    def extend(self, call: Snapshot, main: Path, longest: Any) -> bool:
        """Adds the call if it continues the sequence by one token, and returns whether it did.

        `longest` has the largest size that the program has given this model on each input axis.
        """
        tokens, state = call.inputs[main], _state(call, main)
        self._cache = [key for key, digest in state.items() if digest in self._left and digest not in self._given]
        if not self._cache or not self._left.issuperset(state.values()):
            return False
        if self._axis is None and self._tokens[0].shape != tokens.shape:
            self._axis = _differing_axis(self._tokens[0].shape, tokens.shape)
        elif self._axis is None and len(longest) == tokens.dim():  # even the prompt went in one token at a time
            axes = [at for at, size in enumerate(tokens.shape[:2]) if size == 1 < longest[at]]
            self._axis = axes[0] if len(axes) == 1 else None
        if (
            self._axis is None
            or tokens.shape[self._axis] != 1
            or (self._steps and tokens.shape != self._tokens[-1].shape)
        ):
            return False
        self._tokens.append(tokens)
        self._steps.append({path: tensor for path, tensor in call.inputs.items() if path not in state})
        self._given = set(state.values())
        return True

    def _whole_input(self, path: Path, first: Any, length: int) -> Any:
        """Builds the whole pass's version of an input other than the tokens, such as a mask or positions."""
        assert self._axis is not None
        prompt, steps = self._tokens[0].shape[self._axis], [step.get(path) for step in self._steps]
        if first.dim() > 1 and first.shape[-2:] == (prompt, prompt) and prompt > 1 and is_binary(first):
            below, above = first[..., -1:, :1], first[..., :1, -1:]
            if same_bits(first, torch.where(torch.ones(prompt, prompt).tril().bool().to(first.device), below, above)):
                return torch.where(torch.ones(length, length).tril().bool().to(first.device), below, above)
        if any(step is None for step in steps) or all(same_bits(first, step) for step in steps):
            return first
        latest: Any = steps[-1]
        if (axis := _differing_axis(latest.shape, first.shape)) is not None and latest.shape[axis] == length:
            return latest
        axis = _differing_axis(first.shape, latest.shape) if prompt > 1 else min(self._axis, first.dim() - 1)
        if axis is None or axis < 0 or first.is_floating_point():
            return first
        last = first.narrow(axis, first.shape[axis] - 1, 1)
        if prompt > 1 and bool((last - first.narrow(axis, prompt - 2, 1) == 1).all()):  # position ids: keep counting
            steps = [last + number for number in range(1, len(steps) + 1)]
        return torch.cat([first, *steps], axis)

    def probe(self, sandbox: Sandbox, call: Snapshot) -> list[Report] | None:
        """Probes the latest step. Returns None if the output ignores what the step before left, which is no cache."""
        step = Trial(sandbox, call, {})
        inputs = {key: disturbed(call.inputs[key]) for key in self._cache if key in call.inputs}
        held = {key: disturbed(call.held[key][1]) for key in self._cache if key in call.held}
        if same_bits(step.outputs()[0], Trial(sandbox, call, inputs).run(held=held)[0]):
            return None
        if sandbox.drew:
            raise Blocked(Obstacle.UNSTEADY)
        tokens = torch.cat(self._tokens, self._axis)
        length = tokens.shape[self._axis]
        inputs = {
            path: self._whole_input(path, tensor, length)
            for path, tensor in self._first.inputs.items()
            if path != self._main
        }

        def align(_: int, whole: Any, part: Any) -> tuple[Any, Any] | None:
            axis = _differing_axis(whole.shape, part.shape)
            if axis is None:
                return whole, part
            return (whole.narrow(axis, whole.shape[axis] - 1, 1), part) if part.shape[axis] == 1 else None

        comparison = Comparison(
            Variation.CACHE, Trial(sandbox, self._first, inputs | {self._main: tokens}), step, [0], align
        )
        if not comparison.differences:
            raise Blocked(Obstacle.FAILED, ValueError("the whole pass has an output of another shape"))
        cached = (call.inputs[key] if key in call.inputs else call.held[key][1] for key in self._cache)
        comparison.coarsest = max(torch.finfo(tensor.dtype).eps for tensor in cached)
        return explain(comparison, {"length": length})
