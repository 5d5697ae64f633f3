"""Loss scaling, for training in f16."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rondo._C import optim as _optim
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.optim.optimizer import BuiltInOptimizer, Optimizer


class GradScaler:
    """Scales the loss so that small f16 gradients survive, and skips a step whose gradients overflowed.

    With the built-in optimisers it reads nothing back, so all of it compiles. The scale lives on the device of
    the loss, which serves for any `device`.
    """

    def __init__(
        self,
        device: DeviceLike = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if isinstance(device, float):
            raise TypeError("GradScaler: the first argument is a device; write init_scale=")
        self._enabled = enabled
        self._native = _optim.grad_scaler(
            init_scale, growth_factor, backoff_factor, growth_interval, bool(enabled)
        )

    def scale(self, outputs: Tensor) -> Tensor:
        return self._native.scale(outputs)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, as clipping needs. `step` does so if this was not called."""
        self._native.unscale_(optimizer._native)

    def step(self, optimizer: Optimizer) -> None:
        if type(optimizer).step is BuiltInOptimizer.step:
            self._native.step(optimizer._native)
        elif not self._enabled or not self._native.begin_step(optimizer._native).item():
            optimizer.step()

    def update(self, new_scale: float | Tensor | None = None) -> None:
        if new_scale is None:
            self._native.update()
        else:
            self._native.set_scale(new_scale)

    def get_scale(self) -> float:
        return self._native.get_scale()

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        return self._native.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._native.load_state_dict(state_dict)
