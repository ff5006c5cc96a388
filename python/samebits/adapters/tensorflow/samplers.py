"""TensorFlow's random ops, and the generated Python functions that run them."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import (
    gen_candidate_sampling_ops,
    gen_image_ops,
    gen_random_ops,
    gen_stateless_random_ops,
    gen_stateless_random_ops_v2,
)

from samebits.recorder.hooks import Function, wrap

STATEFUL = frozenset({"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "RandomShuffle"})
STATEFUL |= {"ParameterizedTruncatedNormal", "Multinomial", "RandomGamma", "RandomPoisson", "RandomPoissonV2"}
STATEFUL |= {"SampleDistortedBoundingBoxV2", "LogUniformCandidateSampler", "UniformCandidateSampler"}

_MODULES = (
    gen_random_ops,
    gen_stateless_random_ops,
    gen_stateless_random_ops_v2,
    gen_image_ops,
    gen_candidate_sampling_ops,
)

Arguments = dict[str, Any]


@functools.cache
def key_inputs(op_type: str) -> dict[str, int]:
    """The names and positions of a stateless sampler's key and counter, or of its seed."""
    if not op_type.startswith("Stateless") or op_type.startswith("StatelessRandomGet"):
        return {}
    names = [one.name for one in op_def_registry.get(op_type).input_arg]
    return {name: names.index(name) for name in ("key", "counter", "seed") if name in names}


def stateless() -> list[str]:
    names = (name for module in _MODULES for name in vars(module))
    return [name for name in names if name.startswith("Stateless") and not name.startswith("StatelessRandomGet")]


def intercept(op_types: Iterable[str], around: Callable[[str, Function, Arguments], Any]) -> None:
    """Wraps the ops' Python functions, since an op callback cannot replace a result. `tf.raw_ops` bypasses this."""

    def run(op_type: str, names: list[str], original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return around(op_type, original, dict(zip(names, args, strict=False), **kwargs))

    for op_type in op_types:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", op_type).lower()
        for module in _MODULES:
            if hasattr(module, name):
                names = list(inspect.signature(getattr(module, name)).parameters)
                wrap(module, name, functools.partial(run, op_type, names))
