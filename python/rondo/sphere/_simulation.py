from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import cast

from rondo import _C
from rondo._C import sphere as _native
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.sphere._files import Geometry, Model, checked_seed, settings
from rondo.sphere._grid import sharing_tables

_SECONDS_AT_ONCE = 0.1  # Ctrl-C is answered only between calls into the runtime.


class BlowUp(_C.Error):
    """A field or a state stopped being finite."""

    step: int  # The first whose results were not finite, counting from 1. Step 0 is `init`.
    field: str
    run: int  # In the batch.


class Simulation:
    """A model's step as one recorded plan, with its state on the device. Making one runs `init`.

    `values` replaces defaults of the model and the geometry. A `sweep` makes a batch of runs from the same
    noise, and each of its lists has a value for each run.
    """

    def __init__(
        self,
        model: Model,
        lmax: int = 63,
        *,
        seed: int = 1,
        values: Mapping[str, float] | None = None,
        sweep: Mapping[str, Sequence[float]] | None = None,
        geometry: Geometry | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        self.model = model
        self._native = _native.Simulation(
            model._native, settings(lmax, seed, values, sweep, geometry, device)
        )
        self.grid = sharing_tables(self._native.grid())
        self.batch = self._native.batch()
        self._steps_at_once = 1

    @property
    def step(self) -> int:
        return self._native.step()

    @property
    def values(self) -> dict[str, float]:
        """A copy of every parameter that is not swept."""
        return self._native.values()

    @property
    def blow_ups(self) -> list[BlowUp]:
        """The runs of a sweep that have stopped, in the order of their steps."""
        return cast(list[BlowUp], self._native.blow_ups())

    def time(self, run: int = 0) -> float:
        """The sum of `dt` over the steps, or their number if the model has no `dt`."""
        return self._native.time(run)

    def run(self, steps: int) -> None:
        """Waits for the steps. On BlowUp, the simulation stands at the last step that was finite.

        A sweep does not raise that: the run alone stands still, and the others go on.
        """
        while steps != 0:
            count, start = min(steps, self._steps_at_once), time.perf_counter()
            self._native.run(count)
            steps -= count
            if count == self._steps_at_once and time.perf_counter() - start < _SECONDS_AT_ONCE:
                self._steps_at_once *= 2

    def set(self, name: str, value: float) -> None:
        """Changes a parameter from the next step on. Only a constant compiles again."""
        self._native.set(name, value)

    def restart(self, seed: int) -> None:
        """Runs `init` again, with this seed's noise."""
        self._native.restart(checked_seed(seed))

    def field(self, name: str) -> Tensor:
        """[batch, nlat, nphi]: a copy of what the last `step`, or `init`, returned."""
        return self._native.field(name)

    def state(self, name: str) -> Tensor:
        """[batch, nlm, 2]: a copy of what the last `step`, or `init`, returned."""
        return self._native.state(name)

    def statistics(self, field: str, run: int = 0) -> _native.Statistics:
        return self._native.statistics(field, run)

    def points(self) -> Tensor:
        """[3, nlat, nphi]: the points of the surface."""
        return self._native.points()

    def snapshot(self) -> _native.Snapshot:
        return self._native.snapshot()

    def restore(self, snapshot: _native.Snapshot) -> None:
        """With the same model and settings, the run continues exactly as it did after the snapshot."""
        self._native.restore(snapshot)

    def plan(self) -> str:
        """The step's operations with their source lines, and the kernels that they became."""
        return self._native.plan()

    def dispatches(self) -> int:
        return self._native.dispatches()
