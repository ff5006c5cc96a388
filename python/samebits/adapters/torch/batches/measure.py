"""Runs two variants of one call, and measures how far their outputs differ in the model's precision and in another.

The other precision is the *twin*: float64, or float32 for a model that is already in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from samebits.adapters.torch.batches.sandbox import Sandbox
from samebits.adapters.torch.batches.snapshot import Path, Snapshot
from samebits.recorder.native import Obstacle, Variation

Fields = dict[str, Any]  # of a batch_probe event
# Takes an output's index and its value in both variants. Returns the parts that should be equal, or None.
Alignment = Callable[[int, Any, Any], tuple[Any, Any] | None]


class Blocked(Exception):
    def __init__(self, obstacle: Obstacle, error: BaseException | None = None) -> None:
        text = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:160]}" if error else ""
        self.fields: Fields = {"obstacle": obstacle, "error": text}


class Report(NamedTuple):
    fields: Fields
    output: int | None = None  # the index of the output that it is about
    persists: bool = False  # the change does not go away in float64
    # For a change that is only rounding: finds its first op, in two more calls.
    locate: Callable[[], Fields] | None = None


class Trial:
    """A saved call with some inputs replaced. It runs once in each precision."""

    def __init__(self, sandbox: Sandbox, snapshot: Snapshot, inputs: dict[Path, Any]) -> None:
        self.sandbox, self.snapshot, self.inputs = sandbox, snapshot, inputs
        self._outputs: dict[Any, list[Any]] = {}

    def run(self, dtype: Any = None, **options: Any) -> list[Any]:
        try:
            return self.sandbox.run(self.snapshot, self.inputs, dtype, **options)
        except (Exception, SystemExit) as error:
            raise Blocked(Obstacle.NO_PRECISION if dtype else Obstacle.FAILED, error) from None

    def outputs(self, dtype: Any = None) -> list[Any]:
        if dtype not in self._outputs:
            self._outputs[dtype] = self.run(dtype)
        return self._outputs[dtype]

    def runs(self) -> bool:
        try:
            self.outputs()
        except Blocked:
            return False
        return True


def gaps(left: Any, right: Any) -> Any:
    """The absolute difference of each element. Two NaNs are equal, and a NaN is infinitely far from a number."""
    left, right = left.cpu().double(), right.cpu().double()
    equal = (left == right) | (left.isnan() & right.isnan())
    return (left - right).abs().nan_to_num(torch.inf, torch.inf).masked_fill(equal, 0)


def largest(tensor: Any) -> float:
    return float(tensor.max()) if tensor.numel() else 0.0


def twin_type(dtype: Any) -> Any:
    return torch.float32 if dtype is torch.float64 else torch.float64


def sizes_of_change(native: tuple[Any, Any], twin: tuple[Any, Any], coarsest: float = 0) -> Fields:
    """Measures a change, and the rounding error to hold it against.

    `coarsest` is the epsilon of a less precise type that the values passed through, if any.
    """
    dtype, changes = native[0].dtype, gaps(*native)
    precise = changes if dtype is torch.float64 else gaps(*twin)
    changed = (changes > 0) | (precise > 0)
    magnitude = largest(native[0].cpu().double().abs().nan_to_num(0, 0)[changed])
    errors = (largest(gaps(own, other).nan_to_num(0, 0)[changed]) for own, other in zip(native, twin, strict=True))
    rounded = torch.float32 if dtype is torch.float64 else dtype
    epsilon = max(coarsest, torch.finfo(rounded).eps) if dtype.is_floating_point else 0
    return {
        "dtype": str(dtype).removeprefix("torch."),
        "difference": largest(changes),
        "precise_difference": largest(precise),
        "rounding_error": max(*errors, epsilon * magnitude / 2),
        "magnitude": magnitude,
    }


def persists(sizes: Fields) -> bool:
    """Whether a change is larger in float64 than rounding explains.

    This only chooses what to investigate. The rule decides, and its test is at least as strict.
    """
    least = sizes["rounding_error"] * (2.0**-15 if sizes["dtype"] == "float64" else 1)
    return bool(sizes["precise_difference"] > least)


class Comparison:
    """`part` computes some of what `whole` does, and should give the same values there."""

    def __init__(self, variation: Variation, whole: Trial, part: Trial, outputs: list[int], align: Alignment) -> None:
        self.variation, self.whole, self.part = variation, whole, part
        self._outputs, self._align = outputs, align
        self.coarsest = 0.0
        self.differences = {index: largest(gaps(*pair)) for index, pair in self._pairs(None).items()}
        self.difference = max(self.differences.values(), default=0.0)

    def _pairs(self, dtype: Any) -> dict[int, tuple[Any, Any]]:
        whole, part = self.whole.outputs(dtype), self.part.outputs(dtype)
        indices = self._outputs if len(whole) == len(part) else []
        pairs = {index: self._align(index, whole[index], part[index]) for index in indices if index < len(whole)}
        return {index: pair for index, pair in pairs.items() if pair and pair[0].shape == pair[1].shape}

    def sizes(self) -> dict[int, Fields]:
        """The measurements of each output that changes, by its index."""
        sizes = {}
        for index, native in self._pairs(None).items():
            if self.differences[index]:
                try:
                    twin = self._pairs(twin_type(native[0].dtype)).get(index)
                    if twin is None or twin[0].shape != native[0].shape:
                        raise Blocked(Obstacle.NO_PRECISION, ValueError("the output has another shape"))
                except Blocked as blocked:
                    blocked.fields |= {"difference": self.difference, "variation": self.variation}
                    raise
                sizes[index] = sizes_of_change(native, twin, self.coarsest)
        return sizes

    def persists(self) -> bool:
        return any(map(persists, self.sizes().values()))
