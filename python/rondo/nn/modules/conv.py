"""Convolutions."""

from __future__ import annotations

import math

from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo._typing import Sizes
from rondo.nn import functional as F
from rondo.nn.modules._building import DTypeLike, blank, fan_uniform_, for_axes, positive
from rondo.nn.modules.module import Module
from rondo.nn.parameter import Parameter


class _Conv(Module):
    _shown = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias")
    _axes: int
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        if in_channels % positive("groups", groups) or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels} channels")
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode is {padding_mode!r}, not zeros, reflect, replicate or circular")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = for_axes("kernel_size", kernel_size, self._axes)
        self.stride = for_axes("stride", stride, self._axes)
        self.dilation = for_axes("dilation", dilation, self._axes)
        self.padding = padding if isinstance(padding, str) else for_axes("padding", padding, self._axes)
        self.padding_mode = padding_mode
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"padding is {padding!r}, but must be 'same', 'valid' or sizes")
        if padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"padding='same' needs a stride of 1, but got {stride}")
        self.weight = blank(self._weight_shape(), device, dtype)
        self.register_parameter("bias", blank((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        fan = math.prod(self.weight.shape[1:])
        fan_uniform_(self.weight, fan)
        fan_uniform_(self.bias, fan)

    def _margins(self) -> list[int]:
        """Before and after each axis, from the last."""
        if isinstance(self.padding, tuple):
            totals = [2 * size for size in self.padding]
        else:
            spans = [gap * (taps - 1) for gap, taps in zip(self.dilation, self.kernel_size, strict=True)]
            totals = spans if self.padding == "same" else [0] * self._axes
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), (0,) * self._axes
        convolve = F.conv1d if self._axes == 1 else F.conv2d
        return convolve(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    _axes = 1


class Conv2d(_Conv):
    _axes = 2


class _ConvTranspose(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError("a transposed convolution takes only sizes as its padding, and only of zeros")
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            "zeros",
            device,
            dtype,
        )
        self.output_padding = for_axes("output_padding", output_padding, self._axes)

    def _weight_shape(self) -> tuple[int, ...]:
        return self.in_channels, self.out_channels // self.groups, *self.kernel_size

    def forward(self, input: Tensor) -> Tensor:
        assert isinstance(self.padding, tuple)
        convolve = F.conv_transpose1d if self._axes == 1 else F.conv_transpose2d
        return convolve(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.groups,
            self.dilation,
        )


class ConvTranspose1d(_ConvTranspose):
    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    _axes = 2
