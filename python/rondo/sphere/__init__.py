"""Spherical-harmonic transforms of real fields, and the models of `.m` files. All is differentiable.

A spectrum is [..., nlm, 2], with real and imaginary parts, and a field is [..., nlat, nphi]. The harmonics are
orthonormal and have the Condon-Shortley phase, and only orders m >= 0 are stored.
"""

from rondo._C.sphere import (
    Parameter,
    Snapshot,
    Statistics,
    analys,
    area_mean,
    dphi,
    dphic,
    dphig,
    dtheta,
    dthetac,
    lam,
    synth,
)
from rondo.sphere._files import Geometry, Model, SourceError
from rondo.sphere._grid import Grid
from rondo.sphere._simulation import BlowUp, Simulation
from rondo.sphere._stepper import State, Stepper

__all__ = [
    "BlowUp",
    "Geometry",
    "Grid",
    "Model",
    "Parameter",
    "Simulation",
    "Snapshot",
    "SourceError",
    "State",
    "Statistics",
    "Stepper",
    "analys",
    "area_mean",
    "dphi",
    "dphic",
    "dphig",
    "dtheta",
    "dthetac",
    "lam",
    "synth",
]
