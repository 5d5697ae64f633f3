"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

import rondo
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo._typing import Sizes
from rondo.nn import functional as F
from rondo.nn import init
from rondo.nn.modules._building import DTypeLike, as_tuple, blank, positive
from rondo.nn.modules.module import Module
from rondo.nn.parameter import Parameter


class _Norm(Module):
    """With a scale that begins as ones and a shift that begins as zeros, if it has them."""

    weight: Parameter | None
    bias: Parameter | None

    def _add_affine(
        self, shape: Sequence[int], weight: bool, bias: bool, device: DeviceLike, dtype: DTypeLike
    ) -> None:
        self.register_parameter("weight", blank(shape, device, dtype) if weight else None)
        self.register_parameter("bias", blank(shape, device, dtype) if weight and bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _BatchNorm(_Norm):
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    _ranks: tuple[int, ...]
    running_mean: Tensor | None
    running_var: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name in ("running_mean", "running_var"):
            self.register_buffer(
                name, rondo.empty(num_features, device=device, dtype=dtype) if track_running_stats else None
            )
        count = rondo.empty((), device=device, dtype=rondo.int64) if track_running_stats else None
        self.register_buffer("num_batches_tracked", count)
        self._add_affine((num_features,), affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        if self.running_mean is not None and self.running_var is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__}: expected {ranks} axes, got {list(input.shape)}")
        mean, variance, weight, bias = self.running_mean, self.running_var, self.weight, self.bias
        if mean is not None and not self.training:
            return F.batch_norm(input, mean, variance, weight, bias, False, 0.0, self.eps)
        if mean is None or not self.track_running_stats:
            return F.batch_norm(input, None, None, weight, bias, True, 0.0, self.eps)
        count = self.num_batches_tracked
        momentum = 1 / (count + 1) if self.momentum is None else self.momentum
        output = F.batch_norm(input, mean, variance, weight, bias, True, momentum, self.eps)
        count.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class _InstanceNorm(_Norm):
    _shown = ("num_features", "eps", "affine")
    _rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        if track_running_stats:
            raise NotImplementedError(f"{type(self).__name__} has no track_running_stats")
        self.num_features, self.eps, self.momentum, self.affine = num_features, eps, momentum, affine
        self._add_affine((num_features,), affine, True, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in (self._rank - 1, self._rank):
            raise ValueError(
                f"{type(self).__name__}: expected {self._rank - 1} or {self._rank} axes, got {list(input.shape)}"
            )
        batch = input if input.dim() == self._rank else input.unsqueeze(0)
        return F.instance_norm(batch, weight=self.weight, bias=self.bias, eps=self.eps).view_as(input)


class InstanceNorm1d(_InstanceNorm):
    _rank = 3


class InstanceNorm2d(_InstanceNorm):
    _rank = 4


class LayerNorm(_Norm):
    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = as_tuple(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_affine(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = as_tuple(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_affine(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_channels % positive("num_groups", num_groups):
            raise ValueError(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._add_affine((num_channels,), affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class Whitening(Module):
    """Standardises each feature of [..., features], by running statistics outside training."""

    _shown = ("num_features", "eps", "momentum")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.register_buffer("running_mean", rondo.zeros(num_features, device=device, dtype=dtype))
        self.register_buffer("running_var", rondo.ones(num_features, device=device, dtype=dtype))

    def forward(self, input: Tensor) -> Tensor:
        return F.whiten(input, self.running_mean, self.running_var, self.training, self.momentum, self.eps)
