"""Activations and dropout."""

from __future__ import annotations

from typing import Any

from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn import init
from rondo.nn.modules._building import DTypeLike, blank, chance
from rondo.nn.modules.module import Module


class _Activation(Module):
    """Calls its function with its settings, which are attributes under the names of its arguments."""

    _function: staticmethod[..., Tensor]

    def _configure(self, **settings: Any) -> None:
        Module.__init__(self)
        vars(self).update(settings, _shown=tuple(settings))

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, **{name: getattr(self, name) for name in self._shown})


class _InPlace(_Activation):
    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class _AlongAxis(_Activation):
    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)


class _Dropout(_Activation):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self._configure(p=chance(p), inplace=inplace)

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.p, self.training, self.inplace)


class Dropout(_Dropout):
    _function = staticmethod(F.dropout)


class Dropout1d(_Dropout):
    _function = staticmethod(F.dropout1d)


class Dropout2d(_Dropout):
    _function = staticmethod(F.dropout2d)


class ReLU(_InPlace):
    _function = staticmethod(F.relu)


class ReLU6(_InPlace):
    _function = staticmethod(F.relu6)


class SELU(_InPlace):
    _function = staticmethod(F.selu)


class SiLU(_InPlace):
    _function = staticmethod(F.silu)


class Mish(_InPlace):
    _function = staticmethod(F.mish)


class Hardsigmoid(_InPlace):
    _function = staticmethod(F.hardsigmoid)


class Hardswish(_InPlace):
    _function = staticmethod(F.hardswish)


class Sigmoid(_Activation):
    _function = staticmethod(F.sigmoid)


class Tanh(_Activation):
    _function = staticmethod(F.tanh)


class Softsign(_Activation):
    _function = staticmethod(F.softsign)


class LogSigmoid(_Activation):
    _function = staticmethod(F.logsigmoid)


class GCU(_Activation):
    _function = staticmethod(F.gcu)


class Softmax(_AlongAxis):
    _function = staticmethod(F.softmax)


class LogSoftmax(_AlongAxis):
    _function = staticmethod(F.log_softmax)


class Softmin(_AlongAxis):
    _function = staticmethod(F.softmin)


class LeakyReLU(_Activation):
    _function = staticmethod(F.leaky_relu)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._configure(negative_slope=negative_slope, inplace=inplace)


class ELU(_Activation):
    _function = staticmethod(F.elu)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)


class CELU(_Activation):
    _function = staticmethod(F.celu)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)


class GELU(_Activation):
    _function = staticmethod(F.gelu)

    def __init__(self, approximate: str = "none") -> None:
        self._configure(approximate=approximate)


class Hardtanh(_Activation):
    _function = staticmethod(F.hardtanh)

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self._configure(min_val=min_val, max_val=max_val, inplace=inplace)


class Softplus(_Activation):
    _function = staticmethod(F.softplus)

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._configure(beta=beta, threshold=threshold)


class Hardshrink(_Activation):
    _function = staticmethod(F.hardshrink)

    def __init__(self, lambd: float = 0.5) -> None:
        self._configure(lambd=lambd)


class Softshrink(_Activation):
    _function = staticmethod(F.softshrink)

    def __init__(self, lambd: float = 0.5) -> None:
        self._configure(lambd=lambd)


class RoSwish(_Activation):
    _function = staticmethod(F.roswish)

    def __init__(self, alpha: float = 1.0, beta: float = 1.0) -> None:
        self._configure(alpha=alpha, beta=beta)


class GLU(_Activation):
    _function = staticmethod(F.glu)

    def __init__(self, dim: int = -1) -> None:
        self._configure(dim=dim)


class SwiGLU(_Activation):
    _function = staticmethod(F.swiglu)

    def __init__(self, dim: int = -1) -> None:
        self._configure(dim=dim)


class PReLU(Module):
    _shown = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: DeviceLike = None, dtype: DTypeLike = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
