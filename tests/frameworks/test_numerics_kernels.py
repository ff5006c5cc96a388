"""The fused kernels of samebits.numerics, called directly, so that PyTorch's own stay at hand as the reference."""

import hashlib
import importlib
import json
import math
import os
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SAMEBITS", ROOT / "build/samebits")).resolve().parent
VECTORS = Path(__file__).with_name("numerics_vectors.json")
aten = torch.ops.aten

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "python")
    patch.setenv("SAMEBITS_LIBRARY", str(BUILD / "python/native/libsamebits_recorder.so"))
    from samebits.numerics import primitives
    from samebits.numerics.native import extension
    from samebits.numerics.table import KERNELS

    for module in ("activations", "attention", "convolutions", "norms", "pooling", "products", "softmax", "updates"):
        importlib.import_module("samebits.numerics.ops." + module)


def normals(*shape, seed=0):
    return primitives.draw("normal", shape, torch.float32, (seed, math.prod(shape)))


def convolution_cases(name, x, weight, stride=1, padding=0, dilation=1, groups=1, extra=None):
    settings = [stride], [padding], [dilation], extra is not None, [extra or 0], groups
    settings = [each * (x.dim() - 2) if isinstance(each, list) else each for each in settings]
    bias = normals(weight.shape[0] if extra is None else weight.shape[1] * groups)
    gradient = normals(*aten.convolution(x, weight, bias, *settings).shape, seed=1)
    yield name, "convolution", (x, weight, bias, *settings)
    yield name + " backward", "convolution_backward", (gradient, x, weight, [len(bias)], *settings, [True] * 3)


def attention_cases(name, queries, keys, causal=False, **options):
    op = "_scaled_dot_product_flash_attention_for_cpu"
    q, k, v = (
        normals(2, queries, 4, 24).transpose(1, 2),
        normals(2, 4, keys, 24, seed=1),
        normals(2, 4, keys, 24, seed=2),
    )
    out, log_totals = KERNELS[op](q, k, v, 0.0, causal, **options)
    yield name, op, (q, k, v, 0.0, causal), options
    yield (
        name + " backward",
        op + "_backward",
        (normals(*q.shape, seed=3), q, k, v, out, log_totals, 0.0, causal),
        options,
    )


def norm_cases():
    x, g, weight, bias = normals(70, 6, 9, 9) * 3, normals(70, 6, 9, 9, seed=1), normals(6), normals(6, seed=1)
    every = [True] * 3
    affine = normals(9, 9), normals(9, 9, seed=1)
    _, *statistics = KERNELS["native_layer_norm"](x, [9, 9], *affine, 1e-5)
    yield "layer norm", "native_layer_norm", (x, [9, 9], *affine, 1e-5)
    yield "layer norm backward", "native_layer_norm_backward", (g, x, [9, 9], *statistics, *affine, every)
    yield "long layer norm", "native_layer_norm", (normals(3, 9000), [9000], None, None, 1e-5)
    _, *statistics = KERNELS["native_group_norm"](x, weight, bias, 70, 6, 81, 2, 1e-5)
    yield "group norm", "native_group_norm", (x, weight, bias, 70, 6, 81, 2, 1e-5)
    yield "group norm backward", "native_group_norm_backward", (g, x, *statistics, weight, 70, 6, 81, 2, every)
    running = bias, weight.abs()
    _, *statistics = KERNELS["native_batch_norm"](x, weight, bias, None, None, True, 0.1, 1e-5)
    for training in (True, False):
        name = "batch norm" if training else "frozen batch norm"
        yield name, "native_batch_norm", (x, weight, bias, *running, training, 0.1, 1e-5)
        backward = g, x, weight, *running, *statistics, training, 1e-5, every
        yield name + " backward", "native_batch_norm_backward", backward


def cases():
    """A name, an overload, its arguments and perhaps its keywords. Large ones are shared among threads."""
    a, b = normals(70, 300), normals(300, 131, seed=1)
    yield "mm", "mm", (a, b)
    yield "mm with gaps", "mm", (normals(40, 90)[::2, ::3], normals(90, 140, seed=1)[::3, ::2])
    yield "addmm", "addmm", (normals(131), a, normals(131, 300).t())
    yield "scaled addmm", "addmm", (normals(70, 1), a, b), {"beta": 0.5, "alpha": 3}
    yield "one row", "addmm", (normals(131), a[:1], b)
    yield "one row by columns", "addmm", (normals(131), a[:1], normals(131, 300).t())
    yield "baddbmm", "baddbmm", (normals(5, 1, 19), normals(5, 33, 20).mT, normals(5, 33, 19))
    yield "addbmm", "addbmm", (normals(20, 19), normals(5, 20, 33), normals(5, 33, 19))
    yield "addmv", "addmv", (normals(70), a, b[:, 0])
    yield "dot", "dot", (a[0], b[:, 0])
    yield from convolution_cases("conv2d", normals(3, 33, 12, 11), normals(70, 33, 3, 3), padding=1)
    yield from convolution_cases("strided conv2d", normals(2, 4, 40, 41), normals(18, 2, 5, 4), 2, 3, groups=2)
    yield from convolution_cases("depthwise conv2d", normals(3, 5, 19, 19), normals(5, 1, 3, 3), padding=1, groups=5)
    last = normals(2, 9, 9, 20).permute(0, 3, 1, 2)
    yield from convolution_cases("channels last", last, normals(17, 20, 1, 1), stride=2)
    yield from convolution_cases("dilated conv1d", normals(2, 3, 70), normals(5, 3, 4), 4, 1, 6)
    yield from convolution_cases("conv3d", normals(2, 3, 5, 6, 7), normals(4, 3, 2, 3, 3), padding=1)
    yield from convolution_cases("transposed conv2d", normals(2, 6, 7, 8), normals(6, 5, 4, 3), 3, 1, 2, 2, extra=2)
    yield from attention_cases("causal attention", 110, 110, causal=True)
    yield from attention_cases("masked attention", 7, 37, attn_mask=normals(2, 1, 7, 37), scale=0.3)
    yield from norm_cases()
    x, g = normals(300, 201) * 4, normals(300, 201, seed=1)
    for op in ("_softmax", "_log_softmax"):
        for dim in (0, 1):
            yield f"{op} {dim}", op, (x, dim, False)
            yield f"{op} {dim} backward", op + "_backward_data", (g, KERNELS[op](x, dim, False), dim, torch.float32)
    for op in ("gelu", "silu", "mish", "sigmoid", "tanh"):
        yield op, op, (x,)
        yield op + " backward", op + "_backward", (g, KERNELS[op](x) if op in ("sigmoid", "tanh") else x)
    yield "gelu by tanh", "gelu", (x,), {"approximate": "tanh"}
    yield "gelu by tanh backward", "gelu_backward", (g, x), {"approximate": "tanh"}
    yield "softplus", "softplus", (x, 2, 9)
    yield "softplus backward", "softplus_backward", (g, x, 2, 9)
    yield "elu", "elu", (x, 1.5, 2, 0.5)
    yield "elu backward", "elu_backward", (g, 1.5, 2, 0.5, False, x)
    yield "add", "add.Tensor", (x.t(), g[:, 0]), {"alpha": 0.375}
    yield "lerp", "lerp.Tensor", (x, g, g[0])
    yield "addcmul", "addcmul", (x, g, g[0]), {"value": 0.375}
    yield "addcdiv", "addcdiv", (x, g, g[0]), {"value": 0.375}
    image, settings = normals(3, 4, 17, 20), ([3, 4], [2, 3], [1, 2], True, False, None)
    yield "average", "avg_pool2d", (image, *settings)
    yield "average backward", "avg_pool2d_backward", (normals(3, 4, 9, 8), image, *settings)
    yield "adaptive average", "_adaptive_avg_pool3d", (image, [3, 5, 7])
    yield "adaptive average backward", "_adaptive_avg_pool3d_backward", (normals(3, 3, 5, 7), image)


CASES = {name: (op, arguments, keywords[0] if keywords else {}) for name, op, arguments, *keywords in cases()}


def results(function, name, dtype):
    """With the arguments too, which a kernel may change."""

    def cast(value):
        if isinstance(value, torch.Tensor):
            return torch.empty_strided(value.shape, value.stride(), dtype=dtype).copy_(value)
        return dtype if isinstance(value, torch.dtype) else value

    _, arguments, keywords = CASES[name]
    arguments = [cast(value) for value in arguments]
    result = function(*arguments, **{key: cast(value) for key, value in keywords.items()})
    changed = arguments[3:5] if name == "batch norm" else []
    return [*(result if isinstance(result, tuple) else [result]), *changed]


def digest(tensors):
    return hashlib.sha256(b"".join(x.contiguous().numpy().tobytes() for x in tensors)).hexdigest()[:16]


@pytest.fixture(autouse=True)
def machine():
    """One thread unless a test asks for more, since OpenMP's threads crawl on a busy machine."""
    threads = torch.get_num_threads()

    def become(simd, count):
        extension.limit_simd(simd)
        torch.set_num_threads(count)

    become(None, 1)
    yield become
    become(None, threads)


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_is_about_as_accurate_as_pytorchs_and_lays_its_results_out_alike(name):
    packet, _, overload = CASES[name][0].partition(".")
    ours, theirs = KERNELS[CASES[name][0]], getattr(getattr(aten, packet), overload or "default")
    exact = results(theirs, name, torch.float64)
    for wide, truth in zip(results(ours, name, torch.float64), exact, strict=True):
        torch.testing.assert_close(wide, truth, rtol=1e-12, atol=1e-12)
    # PyTorch's products may add in several short chains, where a row's bits need one order for every shape.
    slack = 4 if packet.startswith(("add", "conv")) else 2
    narrow = results(ours, name, torch.float32), results(theirs, name, torch.float32)
    for our, their, truth in zip(*narrow, exact, strict=True):
        assert our.is_contiguous() == their.is_contiguous()
        assert (our - truth).norm() <= max(slack * (their - truth).norm(), 2**-22 * truth.norm())


@pytest.mark.parametrize(("simd", "threads"), [(None, 1), (None, 3), ("AVX2", 2), ("SCALAR", 1)])
def test_every_machine_gives_the_pinned_bits(machine, simd, threads):
    """The vectors are this project's own results at version 1 of the numerics. They can never change."""
    machine(simd, threads)
    found = {
        name: [digest(results(KERNELS[op], name, dtype)) for dtype in (torch.float32, torch.float64)]
        for name, (op, _, _) in CASES.items()
    }
    assert found == json.loads(VECTORS.read_text())


@pytest.mark.parametrize(
    "name", ["mm", "addmm", "conv2d", "depthwise conv2d", "transposed conv2d", "frozen batch norm"]
)
def test_a_row_has_the_same_bits_in_any_batch(name):
    op, arguments, _ = CASES[name]
    place = 1 if op == "addmm" else 0

    def first_result(rows):
        result = KERNELS[op](*arguments[:place], arguments[place][rows], *arguments[place + 1 :])
        return result[0] if isinstance(result, tuple) else result

    for rows in (slice(0, 1), slice(1, 2), slice(1, 20)):
        assert torch.equal(first_result(rows), first_result(slice(None))[rows])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_masked_positions_change_no_bit_of_attention_wherever_they_stand(dtype):
    attend = KERNELS["_scaled_dot_product_flash_attention_for_cpu"]
    q, k, v = (normals(1, 2, 130, 16, seed=seed).to(dtype) for seed in range(3))
    whole = attend(q, k, v, 0.0, True)[0]
    for last in (0, 1, 63, 100, 129):
        token, seen = q[:, :, last : last + 1], slice(last + 1)
        expected = whole[:, :, last : last + 1]
        assert torch.equal(attend(token, k[:, :, seen], v[:, :, seen])[0], expected)
        places = normals(5000).argsort()[seen].sort().values
        for junk, hidden in ((math.nan, -math.inf), (3.0, torch.finfo(dtype).min)):
            keys, values = (x.new_full((1, 2, 5000, 16), junk).index_copy(2, places, x[:, :, seen]) for x in (k, v))
            mask = q.new_full((1, 5000), hidden).index_fill(1, places, 0)
            assert torch.equal(attend(token, keys, values, attn_mask=mask)[0], expected)


@pytest.mark.parametrize("training", [True, False])
def test_a_batch_norm_has_the_same_bits_with_its_channels_last(training):
    weight, variance = normals(37), normals(37).abs()

    def both_passes(layout):
        x, g = (normals(9, 37, 5, 7, seed=seed).contiguous(memory_format=layout) for seed in range(2))
        running = weight.clone(), variance.clone()
        out, *statistics = KERNELS["native_batch_norm"](x, weight, weight, *running, training, 0.1, 1e-5)
        back = KERNELS["native_batch_norm_backward"](g, x, weight, *running, *statistics, training, 1e-5, [True] * 3)
        assert out.stride() == back[0].stride() == x.stride()
        return digest([out, *running, *back])

    assert both_passes(torch.channels_last) == both_passes(torch.contiguous_format)


def test_fused_attention_has_the_bits_of_its_parts():
    q, k, v = (normals(1, 3, 70, 20, seed=seed) for seed in range(3))
    mask = normals(70, 70)
    weights = KERNELS["_safe_softmax"](KERNELS["bmm"](q[0], k[0].mT) * 0.3 + mask, -1)
    fused, _ = KERNELS["_scaled_dot_product_flash_attention_for_cpu"](q, k, v, attn_mask=mask, scale=0.3)
    assert torch.equal(fused[0], KERNELS["bmm"](weights, v[0]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("name", "ulps"), [("erf", 2), ("erfc", 6), ("expm1", 3), ("atan", 2), ("rsqrt", 2)])
def test_the_maths_is_within_a_few_ulps_and_keeps_special_values(name, ulps, dtype):
    reference = (lambda x: x**-0.5) if name == "rsqrt" else getattr(math, name)
    x = (normals(4, 2000).double() * torch.tensor([[1e-6], [0.5], [2.0], [9.0]])).flatten().to(dtype)
    x = x.abs() if name == "rsqrt" else x
    truth = torch.tensor([reference(value) for value in x.tolist()], dtype=torch.float64)
    limits = torch.finfo(dtype)
    torch.testing.assert_close(primitives.apply(name, x).double(), truth, rtol=ulps * limits.eps, atol=limits.tiny)
    special = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 1e30, -1e30], dtype=dtype)
    ours, theirs = primitives.apply(name, special), getattr(torch, name)(special)
    torch.testing.assert_close(ours, theirs, equal_nan=True)
    assert torch.equal(ours[:4].nan_to_num().signbit(), theirs[:4].nan_to_num().signbit())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: primitives.matmul(x, x), RuntimeError, "cannot be multiplied"),
        (lambda x: primitives.matmul(x, x.t().double()), RuntimeError, "same dtype"),
        (lambda x: primitives.matmul(x, x.t(), x), RuntimeError, "must match"),
        (lambda x: primitives.apply("exp", x.int()), RuntimeError, "cannot take a tensor of torch.int32"),
        (lambda x: primitives.apply("exp", x.to("meta")), RuntimeError, "only CPU tensors"),
        (lambda x: primitives.apply("exp", x, 2.0), RuntimeError, "number of operands"),
        (lambda x: primitives.apply("exp", x[1:], out=x[:-1]), RuntimeError, "single memory location"),
        (lambda x: primitives.apply("exp", x, out=x[:1].expand(3, 4)), RuntimeError, "single memory location"),
        (lambda x: primitives.add_rows(x, torch.tensor([0, 3, 1]), x), IndexError, "index 3"),
    ],
)
def test_the_extension_refuses_what_does_not_fit(call, error, words):
    with pytest.raises(error, match=words):
        call(normals(3, 4))
