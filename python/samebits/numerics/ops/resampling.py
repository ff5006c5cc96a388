"""Interpolation. Coordinates and weights are computed in float64, and the axes are resampled in turn, from the last."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import positions, require
from samebits.numerics.table import composite, kernel

Taps = tuple[Tensor, Tensor]  # for each tap and output: the input's index, and its weight
Filter = Callable[[Tensor], Tensor]

_BILINEAR, _NEAREST, _BICUBIC = 0, 1, 2  # grid_sample's modes
_ZEROS, _BORDER, _REFLECTION = 0, 1, 2


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance.abs()).clamp_min(0)


def _cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys's convolution kernel."""
    x = distance.abs()
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
    return torch.where(x <= 1, near, torch.where(x < 2, far, 0.0))


def _spacing(inputs: int, outputs: int, aligned: bool, scale: float | None) -> float:
    if aligned:
        return (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0
    return 1 / scale if scale and scale > 0 else inputs / outputs


@functools.lru_cache(maxsize=64)
def _taps(reach: int, inputs: int, outputs: int, aligned: bool, scale: float | None) -> Taps:
    """Linear for a reach of 1, and cubic for 2."""
    spacing, places = _spacing(inputs, outputs, aligned, scale), positions(outputs, torch.float64)
    if inputs == outputs and reach == 1:
        return places.long()[None], torch.ones_like(places)[None]
    places = places * spacing if aligned else (places + 0.5) * spacing - 0.5
    indices = places.floor() + (positions(2 * reach) - (reach - 1))[:, None]
    return indices.long().clamp(0, inputs - 1), (_triangle if reach == 1 else _cubic)(indices - places)


@functools.lru_cache(maxsize=64)
def _antialiased_taps(reach: int, inputs: int, outputs: int, aligned: bool, scale: float | None) -> Taps:
    spacing = _spacing(inputs, outputs, aligned, scale)
    if inputs == outputs:
        return _taps(1, inputs, outputs, aligned, scale)
    stretch = max(spacing, 1.0)
    centres = (positions(outputs, torch.float64) + 0.5) * spacing
    first = (centres - reach * stretch + 0.5).floor().clamp_min(0)
    indices = first + positions(2 * math.ceil(reach * stretch) + 1)[:, None]
    distances = (indices + 0.5 - centres) / stretch
    weights = (_triangle(distances) if reach == 1 else _cubic(distances, -0.5)) * (indices < inputs)
    totals = primitives.sum(weights, (0,))
    return indices.long().clamp_max(inputs - 1), weights / torch.where(totals == 0, 1.0, totals)


def _along(weights: Tensor, x: Tensor, dim: int) -> Tensor:
    return weights.to(x.dtype).view(-1, *[1] * (x.dim() - 1 - dim))


def _resample(taps: Callable[..., Taps], x: Tensor, sizes: Sequence[int], aligned: bool, *scales: Any) -> Tensor:
    require(x.dim() == len(sizes) + 2 and all(x.shape[1:]) and min(sizes) > 0)
    require(x.is_floating_point() or x.dtype == torch.uint8)
    result = primitives.widened(x) if x.is_floating_point() else x.float()
    for dim, size, scale in reversed([*itertools.zip_longest(range(2, x.dim()), sizes, scales)]):
        source, total = result, 0.0
        for indices, weights in zip(*taps(x.size(dim), size, aligned, scale), strict=True):
            picked = source.index_select(dim, indices)
            result = total = primitives.apply("fma", picked, _along(weights, picked, dim), total, out=picked)
    if x.dtype == torch.uint8:
        result = result.round().clamp(0, 255)
    return primitives.rounded(result, x.dtype)


def _resample_backward(
    taps: Callable[..., Taps], grad: Tensor, sizes: Sequence[int], shape: Sequence[int], aligned: bool, *scales: Any
) -> Tensor:
    require(grad.is_floating_point() and grad.shape == (*shape[:2], *sizes))
    result = primitives.widened(grad)
    for dim, size, scale in itertools.zip_longest(range(2, grad.dim()), sizes, scales):
        indices, weights = taps(shape[dim], size, aligned, scale)
        rows = result.movedim(dim, 0).contiguous()
        total = rows.new_zeros(shape[dim], *rows.shape[1:])
        for tap in range(len(indices)):
            total = primitives.add_rows(total, indices[tap], rows * _along(weights[tap], rows, 0))
        result = total.movedim(0, dim)
    return primitives.rounded(result, grad.dtype).contiguous()


for _name, _maker, _reach in (
    ("upsample_linear1d", _taps, 1),
    ("upsample_bilinear2d", _taps, 1),
    ("upsample_trilinear3d", _taps, 1),
    ("upsample_bicubic2d", _taps, 2),
    ("_upsample_bilinear2d_aa", _antialiased_taps, 1),
    ("_upsample_bicubic2d_aa", _antialiased_taps, 2),
):
    kernel(_name)(functools.partial(_resample, functools.partial(_maker, _reach)))
    kernel(_name + "_backward")(functools.partial(_resample_backward, functools.partial(_maker, _reach)))


def _padded(place: Tensor, size: int, padding: int, aligned: bool) -> Tensor:
    """Maps a coordinate outside the image back into it. A clipped coordinate has no gradient."""
    if padding == _REFLECTION:
        low, span = (0.0, size - 1) if aligned else (-0.5, size)
        offset = (place - low).abs() % (2 * span) if span else place * 0
        place = torch.where(offset < span, offset, 2 * span - offset) + low
    if padding != _ZEROS:
        place = torch.where((place > 0) & (place < size - 1), place, place.detach().clamp(0, size - 1))
    return place


def _grid_taps(coordinate: Tensor, size: int, mode: int, padding: int, aligned: bool) -> list[Taps]:
    place = (coordinate + 1) / 2 * (size - 1) if aligned else ((coordinate + 1) * size - 1) / 2
    if mode == _BICUBIC:
        indices = [place.detach().floor() + offset for offset in (-1, 0, 1, 2)]
        return [(_padded(index, size, padding, aligned), _cubic(index - place)) for index in indices]
    place = _padded(place, size, padding, aligned)
    if mode == _NEAREST:
        return [(place.detach().round(), place * 0 + 1)]
    below = place.detach().floor()
    return [(below, below + 1 - place), (below + 1, place - below)]


@composite("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> Tensor:
    sizes = x.shape[2:]
    require(x.is_floating_point() and grid.dtype == x.dtype and all(sizes) and len(sizes) in (2, 3))
    require(grid.dim() == x.dim() and grid.size(-1) == len(sizes) and len(grid) == len(x))
    require(mode != _BICUBIC or len(sizes) == 2)
    pixels = primitives.widened(x).flatten(2)
    coordinates = primitives.widened(grid).flatten(1, -2).unbind(-1)[::-1]  # a grid names the last axis first
    axes = [_grid_taps(each, size, mode, padding, aligned) for each, size in zip(coordinates, sizes, strict=True)]
    total: Any = 0
    for corner in itertools.product(*axes):
        place: Any = 0
        share: Any = 1
        for (index, weight), size in zip(corner, sizes, strict=True):
            inside = (index >= 0) & (index < size)
            place, share = place * size + torch.where(inside, index, 0).long(), share * torch.where(inside, weight, 0)
        total = total + pixels.gather(2, place[:, None].expand(-1, x.size(1), -1)) * share[:, None]
    return total.view(*x.shape[:2], *grid.shape[1:-1]).to(x.dtype)
