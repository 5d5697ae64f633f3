"""Layers that remember something until they are reset."""

from __future__ import annotations

import math

import rondo
from rondo import nn
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn.modules._building import chance
from rondo.snn import _trains
from rondo.snn._steps import check_tau
from rondo.snn.base import MemoryModule


class _OfTrains(MemoryModule):
    """Its single step is a train of one."""

    def _run(self, x_seq: Tensor) -> Tensor:
        raise NotImplementedError

    def single_step_forward(self, x: Tensor) -> Tensor:
        return self._run(x.unsqueeze(0)).squeeze(0)

    def multi_step_forward(self, x_seq: Tensor) -> Tensor:
        self._check_sequence(x_seq)
        return self._run(x_seq)

    def _fitting(self, state: Tensor | None, x_seq: Tensor) -> Tensor | None:
        if state is not None and state.shape != x_seq.shape[1:]:
            raise rondo.Error(
                f"{type(self).__name__} has a state of shape {list(state.shape)}, but got a step of shape "
                f"{list(x_seq.shape[1:])}; call reset_net between batches"
            )
        return state


class Dropout(_OfTrains):
    """Drops the same elements at every step, until it is reset."""

    _shown = ("p",)
    mask: Tensor | None

    def __init__(self, p: float = 0.5, step_mode: str = "s") -> None:
        super().__init__()
        self.p, self.step_mode = chance(p), step_mode
        self.register_memory("mask", None)

    def create_mask(self, x: Tensor) -> Tensor:
        return F.dropout(rondo.ones_like(x), self.p)

    def _run(self, x_seq: Tensor) -> Tensor:
        if not self.training:
            return x_seq
        mask = self._fitting(self.mask, x_seq)
        if mask is None:
            mask = self.mask = self.create_mask(x_seq[0])
        return x_seq * mask


class Dropout2d(Dropout):
    """Drops whole channels."""

    def __init__(self, p: float = 0.2, step_mode: str = "s") -> None:
        super().__init__(p, step_mode)

    def create_mask(self, x: Tensor) -> Tensor:
        return F.dropout2d(rondo.ones_like(x), self.p)


class SynapseFilter(_OfTrains):
    """A current that rises by each spike, and otherwise decays by 1 / tau. If learnt, that is sigmoid(w)."""

    _shown = ("learnable",)
    out_i: Tensor | None

    def __init__(self, tau: float = 100.0, learnable: bool = False, step_mode: str = "s") -> None:
        super().__init__()
        check_tau("tau", tau)
        self.learnable, self.step_mode = learnable, step_mode
        if learnable:
            self.w = nn.Parameter(rondo.tensor(-math.log(tau - 1)))
        else:
            self.tau = tau
        self.register_memory("out_i", None)

    def _run(self, x_seq: Tensor) -> Tensor:
        reciprocal_tau = self.w.sigmoid() if self.learnable else 1 / self.tau
        # A slow decay would be lost in a state of 16 bits.
        currents = _trains.synapse_filter(x_seq.float(), reciprocal_tau, self._fitting(self.out_i, x_seq))
        self.out_i = currents[-1]
        return currents.to(x_seq.dtype) if x_seq.is_floating_point() else currents


class ShortTermPlasticity(_OfTrains):
    """Scales each spike by what Tsodyks and Markram's synapse releases. A time constant of 0 turns its effect off."""

    _shown = ("utilization", "tau_facilitation", "tau_depression")
    facilitation: Tensor | None
    depletion: Tensor | None

    def __init__(
        self,
        utilization: float = 0.2,
        tau_facilitation: float = 20.0,
        tau_depression: float = 100.0,
        step_mode: str = "s",
    ) -> None:
        super().__init__()
        if not 0 <= utilization <= 1:
            raise ValueError(f"utilization is {utilization}, but must be from 0 to 1")
        for name, tau in (("tau_facilitation", tau_facilitation), ("tau_depression", tau_depression)):
            if not tau >= 0:
                raise ValueError(f"{name} is {tau}, but must not be negative")
        self.utilization, self.step_mode = utilization, step_mode
        self.tau_facilitation, self.tau_depression = tau_facilitation, tau_depression
        self.register_memory("facilitation", None)
        self.register_memory("depletion", None)

    def _run(self, x_seq: Tensor) -> Tensor:
        state = self._fitting(self.facilitation, x_seq), self.depletion
        amounts, (self.facilitation, self.depletion) = _trains.short_term_plasticity(
            x_seq.float(), self.utilization, self.tau_facilitation, self.tau_depression, state
        )
        return amounts.to(x_seq.dtype) if x_seq.is_floating_point() else amounts
