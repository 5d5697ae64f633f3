"""Layers that change an image's size: resampling and padding."""

from __future__ import annotations

from collections.abc import Sequence

from rondo._tensor import Tensor
from rondo._typing import Sizes
from rondo.nn import functional as F
from rondo.nn.modules._building import for_axes
from rondo.nn.modules.module import Module


class Upsample(Module):
    _shown = ("size", "scale_factor", "mode")

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


class PixelShuffle(Module):
    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class _Pad(Module):
    _shown = ("padding",)
    _mode = "constant"
    _sides: int
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = for_axes("padding", padding, self._sides)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPad):
    _sides = 2


class ConstantPad2d(_ConstantPad):
    _sides = 4


class ZeroPad1d(_Pad):
    _sides = 2


class ZeroPad2d(_Pad):
    _sides = 4


class ReflectionPad1d(_Pad):
    _mode, _sides = "reflect", 2


class ReflectionPad2d(_Pad):
    _mode, _sides = "reflect", 4


class ReplicationPad1d(_Pad):
    _mode, _sides = "replicate", 2


class ReplicationPad2d(_Pad):
    _mode, _sides = "replicate", 4
