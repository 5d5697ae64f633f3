from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rondo import _C
from rondo._C import sphere as _native
from rondo._conversion import DeviceLike
from rondo.sphere._grid import Grid


class SourceError(_C.Error):
    """A mistake in a file. Lines and columns count from 1."""

    name: str
    line: int
    column: int
    reason: str


class _File:
    name: str
    text: str
    parameters: dict[str, _native.Parameter]

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._parse(_native.Source.read(os.fspath(path)))

    @classmethod
    def from_text(cls, text: str, name: str = "<text>") -> Self:
        """The name is for messages."""
        file = cls.__new__(cls)
        file._parse(_native.Source(name, text))
        return file

    def _parse(self, source: _native.Source) -> None:
        raise NotImplementedError

    def _describe(self, parsed: _native.Model | _native.Geometry) -> None:
        self.name, self.text = parsed.source().name, parsed.source().text
        self.parameters = {parameter.name: parameter for parameter in parsed.parameters()}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return self.from_text, (self.text, self.name)


class Model(_File):
    """A file that defines `init` and `step`. A Simulation runs it, and a Stepper differentiates it."""

    states: list[str]
    fields: list[str]
    presets: dict[str, dict[str, float]]

    def _parse(self, source: _native.Source) -> None:
        self._native = _native.Model(source)
        self._describe(self._native)
        self.states, self.fields = self._native.states(), self._native.fields()
        self.presets = dict(self._native.presets())


class Geometry(_File):
    """A file that defines `[gx, gy, gz] = shape(theta, phi, ...)`."""

    def _parse(self, source: _native.Source) -> None:
        self._native = _native.Geometry(source)
        self._describe(self._native)

    def evaluate(self, grid: Grid, values: Mapping[str, float] | None = None) -> NDArray[np.float64]:
        """[3, nlat, nphi]: the points. Parameters without a value take their defaults."""
        return np.array(self._native.evaluate(grid, dict(values or {}))).reshape(3, grid.nlat, grid.nphi)


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise ValueError(f"the seed is {seed}, but must be from 0 to 2^32 - 1")
    return seed


def settings(
    lmax: int,
    seed: int,
    values: Mapping[str, float] | None,
    sweep: Mapping[str, Sequence[float]] | None,
    geometry: Geometry | None,
    device: DeviceLike | None,
) -> _native.Settings:
    shape = None if geometry is None else geometry._native
    return _native.Settings(lmax, checked_seed(seed), dict(values or {}), dict(sweep or {}), shape, device)
