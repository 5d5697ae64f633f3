"""Convolutions over one and two axes."""

from collections.abc import Sequence

from rondo._C import convolution as _convolution
from rondo._tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]

PerAxis = int | Sequence[int]


def _listed(values: PerAxis) -> Sequence[int]:
    return values if isinstance(values, Sequence) else [values]


def _convolve(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
) -> Tensor:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise ValueError(f"conv{axes}d: padding is {padding!r}, but must be 'same', 'valid' or sizes")
    sizes = [0] if isinstance(padding, str) else _listed(padding)
    return _convolution.convolve(
        axes, x, weight, bias, _listed(stride), sizes, _listed(dilation), groups, padding == "same"
    )


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Slides weight [out, in / groups, taps] over input [batch, in, width]."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Slides weight [out, in / groups, taps down, taps across] over input [batch, in, height, width]."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The input gradient of conv1d, for weight [in, out / groups, taps]."""
    return _convolution.convolve_transposed(
        1,
        input,
        weight,
        bias,
        _listed(stride),
        _listed(padding),
        _listed(output_padding),
        _listed(dilation),
        groups,
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The input gradient of conv2d, for weight [in, out / groups, taps down, taps across]."""
    return _convolution.convolve_transposed(
        2,
        input,
        weight,
        bias,
        _listed(stride),
        _listed(padding),
        _listed(output_padding),
        _listed(dilation),
        groups,
    )
