"""Convolutions over one and two axes."""

from rondo._C import convolution as _convolution
from rondo._tensor import Tensor
from rondo._typing import Sizes, sizes

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]


def _convolve(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise ValueError(f"conv{axes}d: padding is {padding!r}, but must be 'same', 'valid' or sizes")
    margins = [0] if isinstance(padding, str) else sizes(padding)
    return _convolution.convolve(
        axes, x, weight, bias, sizes(stride), margins, sizes(dilation), groups, padding == "same"
    )


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides weight [out, in / groups, taps] over input [batch, in, width]."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides weight [out, in / groups, taps down, taps across] over input [batch, in, height, width]."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The input gradient of conv1d, for weight [in, out / groups, taps]."""
    return _convolution.convolve_transposed(
        1,
        input,
        weight,
        bias,
        sizes(stride),
        sizes(padding),
        sizes(output_padding),
        sizes(dilation),
        groups,
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The input gradient of conv2d, for weight [in, out / groups, taps down, taps across]."""
    return _convolution.convolve_transposed(
        2,
        input,
        weight,
        bias,
        sizes(stride),
        sizes(padding),
        sizes(output_padding),
        sizes(dilation),
        groups,
    )
