"""Recurrent layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import rondo
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn._packing import PackedSequence
from rondo.nn.modules._building import DTypeLike, blank, chance, fan_uniform_, positive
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

    def _run(self, function: Callable[..., Any], input: Tensor | PackedSequence, hx: Any) -> Any:
        weights = [getattr(self, name) for name in self._weight_names]
        if isinstance(input, PackedSequence):
            return self._run_packed(function, input, hx, weights)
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

    def _run_packed(
        self, function: Callable[..., Any], input: PackedSequence, hx: Any, weights: list[Tensor]
    ) -> tuple[Any, ...]:
        directions, sizes = 1 + self.bidirectional, input.batch_sizes.tolist()
        count = self.num_layers * directions
        widths = [self.proj_size or self.hidden_size] + [self.hidden_size] * isinstance(self, LSTM)
        shapes = [(count, sizes[0], width) for width in widths]
        first = [input.data.new_zeros(shape) for shape in shapes] if hx is None else hx
        first = [first] if isinstance(first, Tensor) else first
        if [x.shape for x in first] != shapes:
            raise rondo.Error(
                f"{type(self).__name__}: expected states {shapes}, got {[tuple(x.shape) for x in first]}"
            )
        first = _reordered(first, input.sorted_indices)

        data, each, last = input.data, len(weights) // count, []
        for layer in range(self.num_layers):
            if layer:
                data = F.dropout(data, self.dropout, self.training)
            outputs = []
            for i in range(layer * directions, (layer + 1) * directions):
                own = weights[i * each : (i + 1) * each]
                run = partial(function, params=own, has_biases=self.bias)
                output, state = _along_packed(
                    run, data, sizes, [x[i : i + 1] for x in first], i % directions == 1
                )
                outputs.append(output)
                last.append(state)
            data = rondo.cat(outputs, -1)
        states = [rondo.cat(parts) for parts in zip(*last, strict=True)]
        return input._replace(data=data), *_reordered(states, input.unsorted_indices)


def _reordered(states: Sequence[Tensor], order: Tensor | None) -> list[Tensor]:
    return [x if order is None else x.index_select(1, order) for x in states]


def _along_packed(
    run: Callable[..., Any], data: Tensor, batch_sizes: list[int], state: list[Tensor], backward: bool
) -> tuple[Tensor, list[Tensor]]:
    """One direction of one layer. Neighbouring steps with the same batch are an ordinary sequence."""
    shapes = [(len(list(steps)), size) for size, steps in itertools.groupby(batch_sizes)]
    parts = list(data.split([steps * size for steps, size in shapes]))
    for i in reversed(range(len(parts))) if backward else range(len(parts)):
        x, size = parts[i].unflatten(0, shapes[i]), shapes[i][1]
        active = [h[:, :size] for h in state]
        y, *active = run(x.flip(0) if backward else x, active if len(active) > 1 else active[0])
        parts[i] = (y.flip(0) if backward else y).flatten(0, 1)
        state = [rondo.cat([new, h[:, size:]], 1) for new, h in zip(active, state, strict=True)]
    return rondo.cat(parts), state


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

    @overload
    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]: ...
    @overload
    def forward(self, input: PackedSequence, hx: Tensor | None = None) -> tuple[PackedSequence, Tensor]: ...
    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        output, h = self._run(F.rnn_tanh if self.nonlinearity == "tanh" else F.rnn_relu, input, hx)
        return output, h


class GRU(_Recurrent):
    _gates = 3

    @overload
    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]: ...
    @overload
    def forward(self, input: PackedSequence, hx: Tensor | None = None) -> tuple[PackedSequence, Tensor]: ...
    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        output, h = self._run(F.gru, input, hx)
        return output, h


class LSTM(_Recurrent):
    _gates = 4

    @overload
    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]: ...
    @overload
    def forward(
        self, input: PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[PackedSequence, tuple[Tensor, Tensor]]: ...
    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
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
