"""Connectionist temporal classification, by the forward and backward recursions of Graves et al. (2006), in float64.

The states of a sequence are its labels with a blank before, between and after them.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.numerics.composing import exp, positions, require
from samebits.numerics.ops.maths import log_of_sum
from samebits.numerics.table import kernel


def _lengths(lengths: Any) -> Tensor:
    return torch.as_tensor(lengths, dtype=torch.int64, device="cpu")


def _states(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The class of each state of each sequence."""
    present = positions(int(lengths.max())) < lengths[:, None]
    states = torch.full((len(lengths), 2 * present.size(1) + 1), blank, device="cpu")
    labels = targets if targets.dim() == 1 else targets[:, : present.size(1)][present]
    states[:, 1::2][present] = labels.long()
    return states


def _paths(emitted: Tensor, states: Tensor) -> Tensor:
    """For each time, sequence and state, the log of the probability of all paths that end there."""
    may_skip = states != pad(states, (2, 0), value=-1)[:, :-2]
    paths = torch.full_like(emitted, -math.inf)
    paths[0, :, :2] = emitted[0, :, :2]
    for time in range(1, len(emitted)):
        before = pad(paths[time - 1], (2, 0), value=-math.inf)
        skipping = torch.where(may_skip, before[:, :-2], -math.inf)
        paths[time] = log_of_sum(log_of_sum(before[:, 2:], before[:, 1:-1]), skipping) + emitted[time]
    return paths


def _emitted(log_probs: Tensor, states: Tensor) -> Tensor:
    return log_probs.double().gather(2, states.expand(len(log_probs), -1, -1))


@kernel("_ctc_loss", "_ctc_loss.Tensor")
def ctc_loss(
    log_probs: Tensor, targets: Tensor, times: Any, lengths: Any, blank: int = 0, _zero_infinity: bool = False
) -> tuple[Tensor, Tensor]:
    times, lengths = _lengths(times), _lengths(lengths)
    require(log_probs.dtype in (torch.float32, torch.float64) and not targets.is_floating_point())
    require(times.shape == lengths.shape == log_probs.shape[1:2] and times.min() >= 0 and lengths.min() >= 0)
    states = _states(targets, lengths, blank)
    paths = _paths(_emitted(log_probs, states), states)
    sequences = positions(len(times))
    last = pad(paths[times - 1, sequences], (1, 0), value=-math.inf)
    loss = -log_of_sum(last[sequences, 2 * lengths + 1], last[sequences, 2 * lengths])
    loss = torch.where(times > 0, loss, torch.where(lengths > 0, math.inf, 0.0))
    return loss.to(log_probs.dtype), paths.transpose(0, 1).to(log_probs.dtype).contiguous()


@kernel("_ctc_loss_backward", "_ctc_loss_backward.Tensor")
def ctc_loss_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    times: Any,
    lengths: Any,
    loss: Tensor,
    paths: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As in PyTorch, this is the gradient for the scores that `log_probs` is the log-softmax of."""
    times, lengths = _lengths(times), _lengths(lengths)
    states = _states(targets, lengths, blank)
    emitted = _emitted(log_probs, states)
    # The paths from a state to the end are those of the reversed sequence from its start.
    earlier = times - 1 - positions(len(emitted))[:, None]
    mirrored = 2 * lengths[:, None] - positions(states.size(1))
    reverse = earlier.clamp_min(0)[:, :, None], positions(len(times))[:, None], mirrored.clamp_min(0)
    onward = _paths(emitted[reverse], states.gather(1, reverse[2]))[reverse]
    visits = exp(paths.transpose(0, 1).double() + onward - emitted + loss.double()[:, None])
    visits = torch.where((mirrored >= 0) & (emitted > -math.inf), visits, 0.0)
    expected = torch.zeros_like(log_probs, dtype=torch.float64).scatter_add_(2, states.expand_as(visits), visits)
    counted = (earlier >= 0) & ~(loss.isinf() & zero_infinity)
    slopes = (exp(log_probs.double()) - expected) * grad.double()[:, None]
    return torch.where(counted[:, :, None], slopes, 0.0).to(log_probs.dtype)
