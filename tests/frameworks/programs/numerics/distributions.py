"""Compares each sampler with its distribution in SciPy, by the largest gap between the cumulative probabilities."""

import numpy as np
import torch
from scipy import stats

import samebits

COUNT = 40000
LARGEST_GAP = 1.95 / COUNT**0.5  # Kolmogorov's bound at one in a thousand

samebits.reproducible()
torch.manual_seed(0)


def full(value):
    return torch.full((COUNT,), float(value))


weights = torch.tensor([1.0, 0.0, 3.0, 4.0])
classes = stats.rv_discrete(values=(range(4), (weights / 8).tolist()))
CASES = [
    (full(0).uniform_(-1, 3), stats.uniform(-1, 4)),
    (full(0).normal_(1, 2), stats.norm(1, 2)),
    (torch.normal(full(1), full(2)), stats.norm(1, 2)),
    (torch.nn.init.trunc_normal_(full(0)), stats.truncnorm(-2, 2)),
    (full(0).exponential_(2), stats.expon(scale=0.5)),
    (full(0).cauchy_(1, 2), stats.cauchy(1, 2)),
    (full(0).log_normal_(0, 0.5), stats.lognorm(0.5)),
    (full(0).geometric_(0.2), stats.geom(0.2)),
    (full(0).bernoulli_(0.3), stats.bernoulli(0.3)),
    (torch.bernoulli(full(0.3)), stats.bernoulli(0.3)),
    (weights.multinomial(COUNT, True), classes),
    (weights.expand(COUNT, 4).multinomial(2)[:, 0], classes),
    *((torch.poisson(full(rate)), stats.poisson(rate)) for rate in (0.5, 9, 10, 300)),
    *((torch._standard_gamma(full(shape)), stats.gamma(shape)) for shape in (0.3, 1, 7)),
    (torch.distributions.Beta(full(0.5), full(2)).sample(), stats.beta(0.5, 2)),
]
for number, (drawn, distribution) in enumerate(CASES):
    values, counts = np.unique(drawn.double().numpy(), return_counts=True)
    gap = np.abs(counts.cumsum() / COUNT - distribution.cdf(values)).max()
    assert gap < LARGEST_GAP, (number, gap)
