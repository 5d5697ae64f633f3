"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn.modules._building import (
    DTypeLike,
    blank,
    chance,
    fan_uniform_,
    positive,
)
from rondo.nn.modules.linear import Linear
from rondo.nn.modules.module import Module


def _nonlinearity(name: str) -> str:
    if name not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is {name!r}, but must be 'tanh' or 'relu'")
    return name


class _Gated(Module):
    _gates: int
    hidden_size: int

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            fan_uniform_(parameter, self.hidden_size)


class _Recurrent(_Gated):
    _shown = ("input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, positive("hidden_size", hidden_size)
        self.num_layers, self.dropout = positive("num_layers", num_layers), chance(dropout)
        self.bias, self.batch_first, self.bidirectional, self.proj_size = (
            bias,
            batch_first,
            bidirectional,
            proj_size,
        )
        if proj_size and not (isinstance(self, LSTM) and 0 < proj_size < hidden_size):
            raise ValueError(
                f"proj_size is {proj_size}, but only an LSTM has one, and it is below hidden_size"
            )
        rows, outputs = self._gates * hidden_size, proj_size or hidden_size
        directions = ("", "_reverse") if bidirectional else ("",)
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(num_layers):
            for direction in directions:
                suffix = f"_l{layer}{direction}"
                shapes["weight_ih" + suffix] = rows, outputs * len(directions) if layer else input_size
                shapes["weight_hh" + suffix] = rows, outputs
                if bias:
                    shapes["bias_ih" + suffix] = shapes["bias_hh" + suffix] = (rows,)
                if proj_size:
                    shapes["weight_hr" + suffix] = proj_size, hidden_size
        self._weight_names = list(shapes)
        for name, shape in shapes.items():
            self.register_parameter(name, blank(shape, device, dtype))
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Scripts call this for cuDNN's layout. No kernel here needs one."""

    def _run(self, function: Callable[..., Any], input: Tensor, hx: object) -> Any:
        weights = [getattr(self, name) for name in self._weight_names]
        return function(
            input,
            hx,
            weights,
            self.bias,
            self.num_layers,
            self.dropout,
            self.training,
            self.bidirectional,
            self.batch_first,
        )


class RNN(_Recurrent):
    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        )
        self.nonlinearity = _nonlinearity(nonlinearity)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, h = self._run(F.rnn_tanh if self.nonlinearity == "tanh" else F.rnn_relu, input, hx)
        return output, h


class GRU(_Recurrent):
    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, h = self._run(F.gru, input, hx)
        return output, h


class LSTM(_Recurrent):
    _gates = 4

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, h, c = self._run(F.lstm, input, hx)
        return output, (h, c)


class _Cell(_Gated):
    _shown = ("input_size", "hidden_size", "bias")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, positive("hidden_size", hidden_size), bias
        rows = self._gates * hidden_size
        self.weight_ih = blank((rows, input_size), device, dtype)
        self.weight_hh = blank((rows, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, blank((rows,), device, dtype) if bias else None)
        self.reset_parameters()


class RNNCell(_Cell):
    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = _nonlinearity(nonlinearity)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        cell = F.rnn_tanh_cell if self.nonlinearity == "tanh" else F.rnn_relu_cell
        return cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class GRUCell(_Cell):
    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return F.gru_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class LSTMCell(_Cell):
    _gates = 4

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        return F.lstm_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class MinGRU(Module):
    """`min_gru` over [..., steps, input_size], all steps at once. Returns every h, and the last.

    One projection gives the gate, the value and the decay.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, positive("hidden_size", hidden_size)
        self.projection = Linear(input_size, 3 * hidden_size, bias, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        gate, value, decay = self.projection(input).chunk(3, -1)
        return F.min_gru(gate, value, decay, hx)
