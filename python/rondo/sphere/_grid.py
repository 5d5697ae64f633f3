from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from rondo._C import sphere as _native


class Grid(_native.Grid):
    """Gauss-Legendre latitudes from north to south, and equally spaced longitudes from 0.

    By default it is the smallest on which a polynomial of the fields, of `degree` 3, is analysed without
    aliasing. Otherwise `nlat` is even and above lmax, and `nphi` is above 2 * lmax.
    """

    def __init__(
        self, lmax: int, degree: int | None = None, *, nlat: int | None = None, nphi: int | None = None
    ) -> None:
        if nlat is None and nphi is None:
            super().__init__(lmax, 3 if degree is None else degree)
        elif nlat is None or nphi is None or degree is not None:
            raise TypeError("Grid: give either a degree, or both nlat and nphi")
        else:
            super().__init__(lmax, nlat, nphi)

    @property
    def theta(self) -> NDArray[np.float64]:
        """[nlat]: the angles from the north pole."""
        return np.array(self._theta)

    @property
    def phi(self) -> NDArray[np.float64]:
        """[nphi]: the longitudes."""
        return np.linspace(0, 2 * np.pi, self.nphi, endpoint=False, dtype=np.float64)

    @property
    def weights(self) -> NDArray[np.float64]:
        """[nlat]: those of Gauss's quadrature, which add up to 2."""
        return np.array(self._weights)

    def __repr__(self) -> str:
        return f"Grid({self.lmax}, nlat={self.nlat}, nphi={self.nphi})"

    def __reduce__(self) -> tuple[functools.partial[Grid], tuple[int]]:
        return functools.partial(Grid, nlat=self.nlat, nphi=self.nphi), (self.lmax,)


def sharing_tables(native: _native.Grid) -> Grid:
    grid = Grid.__new__(Grid)
    _native.Grid.__init__(grid, native)
    return grid
