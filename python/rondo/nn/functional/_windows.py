"""Convolution, pooling, patches and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, overload

from rondo._C import functional as _core
from rondo._convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from rondo._tensor import Tensor
from rondo._typing import Sizes, sizes
from rondo.nn.functional._arguments import choice

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "fold",
    "max_pool1d",
    "max_pool2d",
    "pad",
    "unfold",
]


def _stride(stride: Sizes | None) -> Sequence[int]:
    return () if stride is None else sizes(stride)


def _output_size(input: Tensor, output_size: int | Sequence[int | None]) -> Sequence[int]:
    """None keeps the input's size."""
    if not isinstance(output_size, Sequence):
        return (output_size,)
    return [
        input.size(axis) if size is None else size for axis, size in enumerate(output_size, -len(output_size))
    ]


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    return _core.unfold(input, sizes(kernel_size), sizes(dilation), sizes(padding), sizes(stride))


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    return _core.fold(
        input, sizes(output_size), sizes(kernel_size), sizes(dilation), sizes(padding), sizes(stride)
    )


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    return _core.pad(input, pad, choice("pad", "mode", _core.PadMode, mode), value or 0.0)


@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    ceil_mode: bool = ...,
    return_indices: Literal[False] = ...,
) -> Tensor: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    ceil_mode: bool = ...,
    return_indices: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    pooled = _core.max_pool(
        input,
        1,
        sizes(kernel_size),
        _stride(stride),
        sizes(padding),
        sizes(dilation),
        ceil_mode,
        return_indices,
    )
    return pooled if return_indices else pooled[0]


@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    ceil_mode: bool = ...,
    return_indices: Literal[False] = ...,
) -> Tensor: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    ceil_mode: bool = ...,
    return_indices: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    pooled = _core.max_pool(
        input,
        2,
        sizes(kernel_size),
        _stride(stride),
        sizes(padding),
        sizes(dilation),
        ceil_mode,
        return_indices,
    )
    return pooled if return_indices else pooled[0]


@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[False] = ...
) -> Tensor: ...
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = ...
) -> Tensor | tuple[Tensor, Tensor]: ...
def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    pooled = _core.adaptive_max_pool(input, 1, _output_size(input, output_size), return_indices)
    return pooled if return_indices else pooled[0]


@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[False] = ...
) -> Tensor: ...
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = ...
) -> Tensor | tuple[Tensor, Tensor]: ...
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    pooled = _core.adaptive_max_pool(input, 2, _output_size(input, output_size), return_indices)
    return pooled if return_indices else pooled[0]


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    return _core.avg_pool(
        input, 1, sizes(kernel_size), _stride(stride), sizes(padding), ceil_mode, count_include_pad, None
    )


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    return _core.avg_pool(
        input,
        2,
        sizes(kernel_size),
        _stride(stride),
        sizes(padding),
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    return _core.adaptive_avg_pool1d(input, _output_size(input, output_size))


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    return _core.adaptive_avg_pool2d(input, _output_size(input, output_size))
