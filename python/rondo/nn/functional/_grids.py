"""Reading images and volumes at places that a tensor gives."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rondo._C import Error, ops
from rondo._creation import arange, linspace
from rondo._tensor import Tensor
from rondo.nn.functional._resampling import taps_around

__all__ = ["affine_grid", "grid_sample"]


class _Tap(NamedTuple):
    place: Tensor
    inside: Tensor
    weight: Tensor | float


def _padded(place: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """The place within an axis that stands for one beyond it, unless the padding is zeros."""
    if padding_mode == "zeros":
        return place
    first, span = (0.0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and span > 0:
        place = first + span - ((place - first) % (2 * span) - span).abs()
    return place.clamp(0, size - 1)


def _taps(coordinate: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool) -> list[_Tap]:
    """What one axis contributes to a sample at a coordinate from -1 to 1."""

    def padded(place: Tensor) -> Tensor:
        return _padded(place, size, padding_mode, align_corners)

    def tap(place: Tensor, weight: Tensor | float) -> _Tap:
        inside = (place >= 0) & (place < size)
        return _Tap(place.detach().where(inside, 0).int(), inside, weight)

    centre = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    if mode == "nearest":
        return [tap(padded(centre).round(), 1)]
    # A cubic pads each of its taps, and the others their centre.
    cubic = mode == "bicubic"
    centre = centre if cubic else padded(centre)
    below = centre.detach().floor()
    return [
        tap(padded(below + offset) if cubic else below + offset, weight)
        for offset, weight in taps_around(centre - below, cubic).items()
    ]


def _check_sampling(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"grid_sample: mode is {mode!r}, but must be one of bilinear, nearest, bicubic")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            f"grid_sample: padding_mode is {padding_mode!r}, but must be one of zeros, border, reflection"
        )
    axes = input.ndim - 2
    if axes not in (2, 3) or grid.ndim != input.ndim or len(grid) != len(input) or grid.size(-1) != axes:
        raise Error(
            "grid_sample: expected [batch, channels, ...] with 2 or 3 spatial axes, and a grid [batch, ..., axes], "
            f"got {list(input.shape)} and {list(grid.shape)}"
        )
    if 0 in input.shape[2:] or (mode == "bicubic" and axes != 2):
        raise Error(f"grid_sample: cannot take {mode} samples of {list(input.shape)}")
    if not (input.is_floating_point() and grid.is_floating_point()):
        raise Error(f"grid_sample: expected floats, got {input.dtype} and {grid.dtype}")


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Samples [batch, channels, height, width] at a grid [batch, rows, columns, 2] of (x, y), or a volume likewise."""
    _check_sampling(input, grid, mode, padding_mode)
    batch, _, *sizes = input.shape
    coordinates = reversed(grid.float().unbind(-1))
    along_axes = [
        _taps(coordinate, size, mode, padding_mode, bool(align_corners))
        for coordinate, size in zip(coordinates, sizes, strict=True)
    ]
    # With a row for each pixel, the gradient sorts its indices once for all channels.
    pixels = input.float().movedim(1, -1).flatten(0, -2)
    images = arange(batch, device=input.device).reshape(batch, *[1] * len(sizes))
    terms = []
    for corner in itertools.product(*along_axes):
        row, inside, weight = images, corner[0].inside, pixels.new_ones(())
        for tap, size in zip(corner, sizes, strict=True):
            row, inside, weight = row * size + tap.place, inside & tap.inside, weight * tap.weight
        values = ops.index_select(pixels, 0, row.where(inside, -1))  # Row -1 reads zeros.
        terms.append(values * weight.unsqueeze(-1))
    return sum(terms[1:], terms[0]).movedim(-1, 1).to(input.dtype).contiguous()


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that theta [batch, axes, axes + 1] makes of the pixels of a result of `size`."""
    axes = len(size) - 2
    if axes not in (2, 3) or min(size) < 1 or theta.shape != (size[0], axes, axes + 1):
        raise Error(
            "affine_grid: expected theta [batch, axes, axes + 1] and a positive size [batch, channels, ...] with "
            f"2 or 3 spatial axes, got {list(theta.shape)} and {list(size)}"
        )
    if not theta.is_floating_point():
        raise Error(f"affine_grid: expected floats, got {theta.dtype}")
    matrices = theta.float().reshape(size[0], *[1] * axes, axes, axes + 1)
    grid = matrices[..., axes]
    for column, count in enumerate(reversed(size[2:])):
        edge = 1 if align_corners and count > 1 else 1 - 1 / count
        coordinate = linspace(-edge, edge, count, device=theta.device).reshape(count, *[1] * (column + 1))
        grid = grid + matrices[..., column] * coordinate
    return grid.to(theta.dtype)
