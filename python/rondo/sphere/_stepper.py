from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rondo import _C, _creation
from rondo._C import sphere as _native
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.sphere._files import Geometry, Model, settings
from rondo.sphere._grid import sharing_tables


class State(NamedTuple):
    """What `init` or `step` returned. Each tensor may have the leading axes of a batch."""

    states: dict[str, Tensor]  # [nlm, 2]
    fields: dict[str, Tensor]  # [nlat, nphi]
    time: Tensor  # The sum of `dt` over the steps, or their number if the model has no `dt`.


class Stepper:
    """A model's `init` and `step` as functions of tensors, which can be compiled and differentiated.

    They get what a Simulation with the same arguments would give them. `parameters` replaces some of the
    model's by tensors, each [] or [batch].
    """

    def __init__(
        self,
        model: Model,
        lmax: int = 63,
        *,
        seed: int = 1,
        values: Mapping[str, float] | None = None,
        geometry: Geometry | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        self.model = model
        self._native = _native.BoundModel(model._native, settings(lmax, seed, values, None, geometry, device))
        self.grid = sharing_tables(self._native.grid())
        self._dt = self._native.scalars().get("dt", self._native.constants().get("dt", 1.0))

    def init(self, parameters: Mapping[str, Tensor] | None = None) -> State:
        states, fields = self._native.call(self._checked(parameters), {})
        return State(states, fields, _creation.zeros((), device=self._native.device()))

    def step(self, state: State, parameters: Mapping[str, Tensor] | None = None) -> State:
        """Each call, and each replay of a compiled one, draws new noise."""
        if set(state.states) != set(self.model.states):
            raise _C.Error(f"{self.model.name}: the states are {self.model.states}, not {list(state.states)}")
        scalars = self._checked(parameters)
        clock = {"t": state.time} if "t" in self.model._native.inputs() else {}
        states, fields = self._native.call(scalars | clock, state.states)
        return State(states, fields, state.time + scalars.get("dt", self._dt))

    def _checked(self, parameters: Mapping[str, Tensor] | None) -> dict[str, Tensor]:
        given, known = dict(parameters or {}), self.model.parameters
        for name, value in given.items():
            if name not in known:
                raise _C.Error(f"{self.model.name} has no parameter '{name}'. It has {list(known)}")
            if known[name].constant:
                raise _C.Error(f"{self.model.name}: '{name}' shapes the plan, so it belongs in `values`")
            if not isinstance(value, Tensor):
                raise TypeError(f"expected a tensor for '{name}'. A number belongs in `values`")
        return given
