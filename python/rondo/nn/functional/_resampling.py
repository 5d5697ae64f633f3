"""Changing the resolution of signals and images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rondo._C import Error
from rondo._creation import as_tensor
from rondo._tensor import Tensor
from rondo._typing import Sizes
from rondo.nn.functional._arguments import refuse
from rondo.nn.functional._windows import adaptive_avg_pool1d

__all__ = ["interpolate", "pixel_shuffle", "pixel_unshuffle"]

# The spatial axes that a mode is for, where it is not for any number of them.
_AXES = {
    "nearest": 0,
    "nearest-exact": 0,
    "area": 0,
    "linear": 1,
    "bilinear": 2,
    "bicubic": 2,
    "trilinear": 3,
}


def taps_around(fraction: Any, cubic: bool) -> dict[int, Any]:
    """The weight of each input by its offset, for a place that is `fraction` past input 0: an array or a tensor."""
    if not cubic:
        return {0: 1 - fraction, 1: fraction}
    a = -0.75  # Of Keys's kernel, which has one polynomial up to a distance of 1 and another up to 2.
    near, far = {0: fraction, 1: 1 - fraction}, {-1: 1 + fraction, 2: 2 - fraction}
    return {offset: ((a + 2) * d - (a + 3)) * d * d + 1 for offset, d in near.items()} | {
        offset: a * (((d - 5) * d + 8) * d - 4) for offset, d in far.items()
    }


def _resample(x: Tensor, axis: int, size: int, spacing: float, mode: str, align_corners: bool) -> Tensor:
    """`spacing` is the distance between outputs, in inputs. Places are found in float32, as in PyTorch."""
    last, outputs = x.size(axis) - 1, np.arange(size, dtype=np.float32)

    def read(places: NDArray[Any]) -> Tensor:
        return x.index_select(axis, as_tensor(places.astype(np.int32).clip(0, last), device=x.device))

    if mode == "area":
        rows = x.movedim(axis, -1)
        pooled = adaptive_avg_pool1d(rows.flatten(0, -2), size)
        return pooled.reshape(*rows.shape[:-1], size).movedim(-1, axis)
    if mode.startswith("nearest"):
        places = np.floor((outputs + np.float32(0.5 * (mode == "nearest-exact"))) * np.float32(spacing))
        factor = size // (last + 1)
        if factor and size == factor * (last + 1) and (places == outputs // factor).all():
            return x.repeat_interleave(factor, axis)  # Its gradient is a sum, and no scatter.
        return read(places)
    if align_corners:
        centres = outputs * np.float32(last / max(size - 1, 1))
    else:
        centres = (outputs + np.float32(0.5)) * np.float32(spacing) - np.float32(0.5)
    below = np.floor(centres)
    terms = [
        read(below + offset) * as_tensor(weights.reshape(-1, *[1] * (x.ndim - axis - 1)), device=x.device)
        for offset, weights in taps_around(centres - below, mode == "bicubic").items()
    ]
    return sum(terms[1:], terms[0])


def _for_each_axis(name: str, given: Any, input: Tensor) -> Sequence[Any]:
    axes = input.ndim - 2
    if isinstance(given, Sequence) and len(given) != axes:
        raise ValueError(f"interpolate: {name} is {given}, but {list(input.shape)} has {axes} spatial axes")
    return given if isinstance(given, Sequence) else [given] * axes


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    refuse("interpolate", antialias=antialias)
    if mode not in _AXES:
        raise ValueError(f"interpolate: mode is {mode!r}, but must be one of {', '.join(_AXES)}")
    if input.ndim < 3 or _AXES[mode] not in (0, input.ndim - 2):
        wanted = f"{_AXES[mode] or 'one or more'} spatial axes"
        raise Error(f"interpolate: {mode} takes a batch, channels and {wanted}, got {list(input.shape)}")
    if align_corners is not None and not _AXES[mode]:
        raise ValueError(f"interpolate: align_corners does not apply to the mode {mode!r}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: expected either a size or a scale_factor")
    is_nearest, before = mode.startswith("nearest"), input.shape[2:]
    if not is_nearest and not input.is_floating_point():
        raise Error(f"interpolate: {mode} takes floats, got {input.dtype}")

    factors = _for_each_axis("scale_factor", scale_factor, input)
    if size is None:
        size = [math.floor(old * factor) for old, factor in zip(before, factors, strict=True)]
    after = [int(new) for new in _for_each_axis("size", size, input)]
    if min(*before, *after) < 1:
        raise Error(f"interpolate: cannot go from {list(before)} to {after}")
    x = input if is_nearest else input.float()
    for axis, (old, new, factor) in enumerate(zip(before, after, factors, strict=True), 2):
        spacing = old / new if factor is None or recompute_scale_factor else 1 / factor
        x = _resample(x, axis, new, spacing, mode, bool(align_corners))
    return x.to(input.dtype)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """[..., C r r, H, W] to [..., C, H r, W r]."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.size(-3) % (r * r):
        raise Error(f"pixel_shuffle: expected channels that {r} x {r} divides, got {list(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels // (r * r), r, r, height, width)
    return blocks.permute(0, 3, 1, 4, 2).reshape(*batch, channels // (r * r), height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.size(-2) % r or input.size(-1) % r:
        raise Error(f"pixel_unshuffle: expected a height and width that {r} divides, got {list(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels, height // r, r, width // r, r)
    return blocks.permute(0, 2, 4, 1, 3).reshape(*batch, channels * r * r, height // r, width // r)
