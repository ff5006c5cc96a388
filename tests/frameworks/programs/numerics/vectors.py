"""Prints as JSON the bits of the composed and the exact ops, forward and backward, on inputs that never change.

An elementwise op also gets all pairs of special values, both adjacent and spaced out in memory, which sends them
through PyTorch's vector and scalar code.
"""

import hashlib
import json
import math

import torch
from torch.nn import functional as F

import samebits

samebits.reproducible()

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.5,
    -3.0,
    3.0,
    0.1,
    6.0,
    1e-40,
    -1e-30,
    7e4,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]
UNARY = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh asinh acosh atanh sinc erf erfc
    erfinv logit lgamma digamma abs neg ceil floor round trunc frac sign sgn reciprocal relu nan_to_num square
"""
ACTIVATIONS = "hardsigmoid hardswish hardtanh hardshrink softshrink leaky_relu logsigmoid relu6 softsign"
BINARY = """
    add sub mul div pow atan2 hypot logaddexp logaddexp2 xlogy maximum minimum fmax fmin clamp_min clamp_max copysign
    fmod remainder floor_divide nextafter
"""


def integers(limit, *shape):
    places = torch.arange(math.prod(shape))
    return ((places * places * 31 + places * 7919 + 17) % 65521 % limit).view(shape)


def digest(tensors):
    canonical = (torch.where(x.isnan(), math.nan, x.double()) for x in tensors)
    return hashlib.sha256(b"".join(x.detach().numpy().tobytes() for x in canonical)).hexdigest()[:16]


def with_gradients(function, dtype, *shapes):
    inputs = [
        ((integers(2003 + 2 * at, *shape) - 1000) / 331).to(dtype).requires_grad_() for at, shape in enumerate(shapes)
    ]
    torch.manual_seed(1)
    result = function(*inputs)
    if not result.requires_grad:
        return [result]
    weights = ((integers(89, *result.shape) + 1) / 37).to(result.dtype)
    return [result, *torch.autograd.grad(result, inputs, weights, materialize_grads=True)]


def on_special_values(function, dtype, count):
    columns = torch.cartesian_prod(*[torch.tensor(SPECIAL, dtype=dtype)] * 2).unbind(1)[:count]
    spaced, adjacent = function(*columns), function(*(column.contiguous() for column in columns))
    assert digest([spaced]) == digest([adjacent]), (function, dtype)
    return [adjacent]


def fused_steps(optimizer, x, **options):
    weights = x.detach().clone().requires_grad_()
    updater = optimizer([weights], lr=0.1, weight_decay=0.01, fused=True, **options)
    for _ in range(3):
        weights.grad = weights.detach() * x.detach()
        updater.step()
    return weights.detach()


def rotated(x, angles):
    turns = torch.polar(torch.ones_like(angles).float(), angles.detach().float())
    return torch.view_as_real(torch.view_as_complex(x.float()) * turns)


ROWS, IMAGES, MANY = (70, 900), (3, 16, 30, 41), 40000  # enough for PyTorch to use its threads
LABELS, PLACES = integers(900, 70), integers(50, MANY)
CASES = {
    **{name: (getattr(torch, name), ROWS) for name in ("sum", "mean", "var", "std", "nansum", "norm", "max", "median")},
    **{f"{name} by column": (lambda x, n=name: getattr(x, n)(0), ROWS) for name in ("sum", "var", "amax", "logsumexp")},
    **{name: (lambda x, n=name: getattr(x, n)(1), (9, 40)) for name in ("cumsum", "cumprod", "prod", "logcumsumexp")},
    "3-norm": (lambda x: x.norm(3, 1), ROWS),
    "renorm": (lambda x: x.renorm(2, 0, 1.0), ROWS),
    "sort": (lambda x: x.round().sort().indices, ROWS),
    "topk": (lambda x: x.round().topk(20).indices, ROWS),
    "argmax": (lambda x: x.round().argmax(), ROWS),
    "clamp at its bounds": (lambda x: (x + (x.round() - x).detach()).clamp(-1, 2).clamp_min_(0), (67,)),
    "glu": (F.glu, ROWS),
    "prelu": (F.prelu, IMAGES, (16,)),
    **{name: (getattr(F, name), ROWS, ROWS) for name in ("mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss")},
    "binary_cross_entropy": (lambda x, y: F.binary_cross_entropy(x.abs() / 4, y.detach().abs() / 4), ROWS, ROWS),
    "with logits": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.abs() / 4), ROWS, ROWS),
    "nll_loss": (lambda x, w: F.nll_loss(x, LABELS, w.detach().abs(), ignore_index=17), ROWS, (900,)),
    "nll_loss2d": (lambda x: F.nll_loss(x, integers(16, 3, 30, 41)), IMAGES),
    "multi_margin_loss": (lambda x: F.multi_margin_loss(x, LABELS), ROWS),
    "ctc_loss": (lambda x: F.ctc_loss(x.float(), integers(5, 3, 4) + 1, [12, 9, 11], [4, 2, 3]), (12, 3, 6)),
    "embedding": (lambda w: F.embedding(PLACES, w, 3), (50, 8)),
    "embedding_bag": (lambda w: F.embedding_bag(PLACES.view(-1, 40), w), (50, 8)),
    "index": (lambda x: x[PLACES], (50, 3)),
    "index_put": (lambda x, y: x.index_put((PLACES,), y), (50,), (MANY,)),
    "index_add": (lambda x, y: x.index_add(0, PLACES, y, alpha=0.3), (50, 2), (MANY, 2)),
    "index_select": (lambda x: x.index_select(1, PLACES), (3, 50)),
    "index_copy": (lambda x, y: x.index_copy(0, PLACES, y), (50,), (MANY,)),
    "gather": (lambda x: x.gather(0, PLACES[:2000, None].expand(-1, 32)), (50, 32)),
    "scatter": (lambda x, y: x.scatter(0, PLACES, y), (50,), (MANY,)),
    "scatter_reduce": (lambda x, y: x.scatter_reduce(0, PLACES, y, "mean"), (50,), (MANY,)),
    "take": (lambda x: x.take(PLACES), (50,)),
    **{
        f"interpolate {mode}": (lambda x, m=mode: F.interpolate(x, (47, 100), mode=m), IMAGES)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
    },
    "antialias": (lambda x: F.interpolate(x, (11, 17), mode="bilinear", antialias=True), IMAGES),
    "resize bytes": (lambda x: F.interpolate((x.abs() * 80).byte(), (20, 50), mode="bicubic", antialias=True), IMAGES),
    "grid_sample": (lambda x, grid: F.grid_sample(x, grid / 2, align_corners=False), IMAGES, (3, 9, 9, 2)),
    **{f"pad {mode}": (lambda x, m=mode: F.pad(x, (9,) * 4, m), IMAGES) for mode in ("reflect", "replicate")},
    "im2col": (lambda x: F.unfold(x, 3), IMAGES),
    "unfold": (lambda x: x.unfold(1, 7, 2), ROWS),
    "max_pool2d": (lambda x: F.max_pool2d(x, 5, 1), IMAGES),
    "max_pool2d, channels last": (lambda x: F.max_pool2d(x.permute(0, 3, 1, 2), 5, 1), IMAGES),
    "max_unpool2d": (lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, 2, return_indices=True), 3, 2), IMAGES),
    "cdist": (lambda x, y: torch.cdist(x.float(), y.float()), (30, 9), (20, 9)),
    "qr": (lambda x: torch.linalg.qr(x.float())[0], (9, 5)),
    "cholesky": (lambda x: torch.linalg.cholesky(x.float() @ x.float().T + torch.eye(5)), (5, 9)),
    "inverse": (lambda x: torch.linalg.inv(x.float() + torch.eye(7)), (2, 7, 7)),
    "slogdet": (lambda x: torch.linalg.slogdet(x.float() + torch.eye(7))[1], (2, 7, 7)),
    "complex product": (rotated, (9, 33, 2), (33,)),
    "arange": (lambda x: torch.arange(0.1, 50, 0.37, dtype=x.dtype), (1,)),
    "linspace": (lambda x: torch.linspace(-1.1, 7, 99, dtype=x.dtype), (1,)),
    "fused AdamW": (lambda x: fused_steps(torch.optim.AdamW, x), (67,)),
    "fused SGD": (lambda x: fused_steps(torch.optim.SGD, x, momentum=0.9), (67,)),
    **{
        name: (lambda x, n=name, a=arguments: getattr(x.detach(), n)(*a), (67,))
        for name, arguments in {
            "uniform_": (-2, 3),
            "normal_": (1, 2),
            "bernoulli_": (0.3,),
            "exponential_": (),
            "cauchy_": (),
            "log_normal_": (),
            "geometric_": (0.2,),
            "random_": (100,),
        }.items()
    },
    "trunc_normal_": (lambda x: torch.nn.init.trunc_normal_(x.detach(), 0.1, 0.7, -1, 2), (67,)),
    "randperm": (lambda _: torch.randperm(99), (1,)),
    "dropout": (F.dropout, ROWS),
    "multinomial": (lambda x: torch.cat([x.abs().multinomial(9, again) for again in (False, True)]), ROWS),
    "poisson": (lambda x: torch.poisson(x.detach().abs() * 9), (67,)),
    "gamma": (lambda x: torch._standard_gamma(x.detach().abs()), (67,)),
}

found = {}
for dtype in (torch.float32, torch.float64, torch.bfloat16):
    for owner, names, count in ((torch, UNARY, 1), (F, ACTIVATIONS, 1), (torch, BINARY, 2)):
        for name in names.split():
            function = getattr(owner, name)
            results = on_special_values(function, dtype, count)
            if name not in ("floor_divide", "nextafter"):
                results += with_gradients(function, dtype, *[(67,)] * count)
            found.setdefault(name, []).append(digest(results))
    for name, (function, *shapes) in CASES.items():
        found.setdefault(name, []).append(digest(with_gradients(function, dtype, *shapes)))
print(json.dumps({name: " ".join(digests) for name, digests in found.items()}, indent=1))
