"""Runs PyTorch's own OpInfo samples under reproducible numerics, forward and backward, and prints JSON.

`accuracy` first runs them natively, and lists where ours are less accurate against float64, differ in shape, type or
special values, depend on the strides, or accept what PyTorch refuses. `digests` prints the bits of each result.
"""

import argparse
import collections
import hashlib
import itertools
import json
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import samebits
from samebits.numerics import promise

# Their results are unwritten memory, or other draws than PyTorch's.
UNWRITTEN = ("empty", "new_empty", "resize_", "resize_as_")
DRAWN = (
    *("bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal", "uniform", "rand"),
    *("nn.functional.dropout", "nn.functional.alpha_dropout", "nn.functional.feature_alpha_dropout"),
    *("nn.functional.rrelu", "nn.functional.fractional_max_pool", "svd_lowrank", "pca_lowrank"),
)
TIMES_PYTORCHS_ERROR, ROUNDINGS = 4, 8

voided = []


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.layout == torch.strided


def is_drawn(op, sample):
    return op.name.startswith(DRAWN) or sample.kwargs.get("dropout_p") or "multi_head_attention" in op.name


def operands(sample, convert):
    def fresh(value):
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return convert(torch.empty(0, dtype=value)).dtype
        if not is_float(value):
            return value.clone() if isinstance(value, torch.Tensor) else value
        return convert(value.detach()).requires_grad_(value.requires_grad)

    return tree_map(fresh, (sample.input, sample.args, sample.kwargs), is_leaf=lambda x: isinstance(x, torch.Size))


def same(x):
    """A copy with the same strides and offset."""
    whole = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage().clone())
    return whole.as_strided(x.shape, x.stride(), x.storage_offset())


def scattered(x):
    """A copy with its axes in reverse order in memory, and gaps between its elements."""
    room = x.new_zeros((*x.shape[::-1], 2))[..., 0]
    return room.permute(*range(x.dim() - 1, -1, -1)).copy_(x) if x.dim() else x.clone()


def evaluate(op, sample, convert=same):
    """The results, and then the gradients of a fixed weighted sum of them."""
    first, args, kwargs = given = operands(sample, convert)
    torch.manual_seed(0)
    results = [leaf for leaf in tree_leaves(op(first, *args, **kwargs)) if isinstance(leaf, torch.Tensor)]
    results = [result.to_dense() if result.layout != torch.strided else result for result in results]
    inputs = [leaf for leaf in tree_leaves(given) if is_float(leaf) and leaf.requires_grad]
    outputs = [result for result in results if is_float(result) and result.requires_grad]
    if inputs and outputs:
        weights = [((torch.arange(x.numel()) * 5 % 7 + 1) / 4).to(x.dtype).view(x.shape) for x in outputs]
        results += torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return [result.detach().to_dense() for result in results]


def attempt(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return error


def digest(values):
    state = hashlib.sha256()
    for value in values:
        if isinstance(value, torch.Tensor):
            value = value.detach().to_dense().resolve_conj().resolve_neg()
            value = torch.stack((value.real, value.imag)) if value.is_complex() else value
            value = torch.where(value.isnan(), torch.nan, value).double() if is_float(value) else value
            state.update(repr(value.shape).encode() + value.numpy().tobytes())
        else:
            state.update(repr(value).encode())
    return state.hexdigest()[:12]


def fault_in(ours, native, exact, scale, elementwise):
    if (ours.shape, ours.dtype) != (native.shape, native.dtype):
        return f"{ours.dtype}{list(ours.shape)} for {native.dtype}{list(native.shape)}"
    if not is_float(ours):
        return None if ours.is_complex() or torch.equal(ours, native) or torch.equal(ours, exact) else "other integers"
    limits, exact = torch.finfo(ours.dtype), exact.double()
    rounded, ours, native = exact.to(ours.dtype).double(), ours.double(), native.double()
    agrees = (ours == native) | (ours == rounded) | (ours.isnan() & (native.isnan() | exact.isnan()))
    if agrees.all():
        return None
    finite = exact.isfinite() & native.isfinite()
    theirs = torch.where(finite, native - exact, 0).abs()
    size = exact.abs() if elementwise else max(torch.where(finite, exact, 0).abs().max(), scale)
    # There is no wider reference for float64.
    roundings = ROUNDINGS if limits.bits < 64 else 4096
    allowed = TIMES_PYTORCHS_ERROR * (theirs if elementwise else theirs.max()) + roundings * limits.eps * size
    wrong = ~agrees & ~((ours - exact).abs() <= allowed + limits.tiny)
    if wrong.any():
        return f"{ours[wrong][0].item()} for {exact[wrong][0].item()}, where PyTorch has {native[wrong][0].item()}"
    return None


def samples_of(op, dtype, most):
    torch.manual_seed(0)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(op.sample_inputs_func(op, "cpu", dtype, differentiable))
    if type(op).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo"):  # these add extreme and special values
        more = (op.reference_inputs_func or op.sample_inputs_func)(op, "cpu", dtype, False)
        samples += [sample for sample in more if torch.as_tensor(sample.input).numel() < 5000]
    return samples[:: -(-len(samples) // most) if most and samples else 1]


def cases(options):
    chosen = [op for op in op_db if not op.name.startswith(UNWRITTEN) and "jiterator" not in op.name]
    chosen = [op for op in chosen if not options.ops or op.name in options.ops][options.part :: options.parts]
    for op, name in itertools.product(chosen, options.dtypes):
        if (dtype := getattr(torch, name)) in op.supported_dtypes("cpu"):
            samples = attempt(samples_of, op, dtype, options.most)
            for number, sample in enumerate(samples if isinstance(samples, list) else ()):
                yield f"{op.full_name} {name} {number}", op, sample


def covered(function, *args):
    """The outcome, or None if the promise was voided on the way."""
    promise._reported.clear()
    voided.clear()
    outcome = attempt(function, *args)
    return None if voided else outcome


def call(op, sample):
    return op(sample.input, *sample.args, **sample.kwargs)


def faults_of(op, sample, ours, native, exact):
    if isinstance(ours, Exception):
        return [f"raises {ours!r}"[:300]]
    if len(ours) != len(native):
        return ["another number of results"]
    faults = []
    if not is_drawn(op, sample):
        inputs = [leaf.detach() for leaf in tree_leaves((sample.input, sample.args)) if is_float(leaf) and leaf.numel()]
        scale = max((x.nan_to_num(0, 0, 0).abs().max().item() for x in inputs), default=0)
        pointwise = type(op).__name__ == "UnaryUfuncInfo" and op.name not in (
            "digamma",
            "lgamma",
            "mvlgamma",
            "nn.functional.tanhshrink",
        )
        for at, three in enumerate(zip(ours, native, exact)):
            faults.append(fault_in(*three, scale, pointwise and at == 0))
    strided = covered(evaluate, op, sample, scattered)
    if isinstance(strided, list) and "as_strided" not in op.name and digest(strided) != digest(ours):
        faults.append("other bits for other strides")
    return [fault for fault in faults if fault]


def accuracy(options):
    expected, refusals = [], []
    for name, op, sample in cases(options):
        native, exact = attempt(evaluate, op, sample), attempt(evaluate, op, sample, lambda x: x.double().clone())
        if isinstance(native, list):
            comparable = isinstance(exact, list) and [x.shape for x in exact] == [x.shape for x in native]
            expected.append((name, op, sample, native, exact if comparable and "as_strided" not in name else native))
    for op in {id(case[1]): case[1] for case in expected}.values():
        for number, case in enumerate(op.error_inputs_func(op, "cpu") if op.error_inputs_func else ()):
            if isinstance(error := attempt(call, op, case.sample_input), Exception):
                refusals.append((f"{op.full_name} error {number}", op, case.sample_input, error))

    samebits.reproducible()
    faults, uncovered, ops, count = {}, collections.defaultdict(set), set(), 0
    for name, op, sample, native, exact in expected:
        ours = covered(evaluate, op, sample)
        if ours is None:
            uncovered[op.full_name].update(voided)
            continue
        ops.add(op.full_name)
        count += 1
        if found := faults_of(op, sample, ours, native, exact):
            faults[name] = found
    for name, op, sample, error in refusals:
        if type(attempt(call, op, sample)) is not type(error):
            faults[name] = [f"does not raise {error!r}"[:200]]
    uncovered = {name: sorted(what) for name, what in uncovered.items()}
    return {"samples": count, "ops": len(ops), "errors": len(refusals), "faults": faults, "uncovered": uncovered}


def digests(options):
    samebits.reproducible()
    found = {}
    for name, op, sample in cases(options):
        if isinstance(results := covered(evaluate, op, sample), list):
            found[name] = (
                attempt(digest, tree_leaves((sample.input, sample.args, sample.kwargs))),
                attempt(digest, results),
            )
    return {name: pair for name, pair in found.items() if all(isinstance(part, str) for part in pair)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("check", choices=["accuracy", "digests"])
parser.add_argument("--dtypes", nargs="+", default=["float32", "float64", "bfloat16"])
parser.add_argument("--ops", nargs="+")
parser.add_argument("--most", type=int, help="samples of one op and type")
parser.add_argument("--part", type=int, default=0)
parser.add_argument("--parts", type=int, default=1)
arguments = parser.parse_args()
warnings.simplefilter("ignore")
promise.report = lambda what, why: voided.append(f"{what}: {why}" if "failed" in why else what)
print(json.dumps(globals()[arguments.check](arguments), indent=1))
