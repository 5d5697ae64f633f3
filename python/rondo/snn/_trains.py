"""The functions of `functional` that work on trains of spikes, which are [steps, ...]."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, NamedTuple, TypeAlias, TypeVar

from rondo import _pytree
from rondo._C import plasticity as _plasticity
from rondo._C import spike_codes as _codes
from rondo._C import synapses as _synapses
from rondo._tensor import Tensor
from rondo.snn._time_loop import stacked

Layers: TypeAlias = Callable[[Tensor], Any] | Iterable[Callable[[Tensor], Any]]
Pair: TypeAlias = tuple[Tensor | None, Tensor | None]
_E = TypeVar("_E", bound=Enum)


class Released(NamedTuple):
    amounts: Tensor
    state: tuple[Tensor, Tensor]


class StdpUpdate(NamedTuple):
    change: Tensor
    traces: tuple[Tensor, Tensor]


def choice(kinds: type[_E], what: str, name: str) -> _E:
    if name not in kinds.__members__:
        raise ValueError(f"{what} is {name!r}, but must be one of {', '.join(map(repr, kinds.__members__))}")
    return kinds[name]


def kept_per_step(what: str, tau: float) -> float:
    if not tau > 0:
        raise ValueError(f"{what} is {tau}, but must be positive")
    return math.exp(-1 / tau)


def _as_floats(spikes: Tensor) -> Tensor:
    """Spikes often come from a comparison, or from a file of bytes."""
    return spikes if spikes.is_floating_point() else spikes.float()


def repeat_in_time(x: Tensor, T: int) -> Tensor:
    """x at each of T steps, as a view."""
    return _codes.repeat_in_time(x, T)


def poisson_encode(x: Tensor) -> Tensor:
    """Each element fires with probability x."""
    return _codes.poisson_encode(x)


def latency_encode(x: Tensor, T: int, enc_function: str = "linear") -> Tensor:
    """One spike in T steps, earlier for a larger x in [0, 1]. The function is "linear" or "log"."""
    return _codes.latency_encode(x, T, choice(_codes.Latency, "enc_function", enc_function))


def phase_encode(x: Tensor, K: int) -> Tensor:
    """The first K binary digits of x in [0, 1)."""
    return _codes.phase_encode(x, K)


def continuous_to_spikes(x: Tensor, T: int, form: str = "rate") -> Tensor:
    """Fires at the "rate" sigmoid(x), or for that share of the "duration". The gradient is the sigmoid's."""
    return _codes.continuous_to_spikes(x, T, choice(_codes.Bridge, "form", form))


def rate_decode(spikes: Tensor, window: int | None = None) -> Tensor:
    """The mean of the last `window` steps, or of all."""
    return _codes.rate_decode(_as_floats(spikes), window)


def exponential_decode(spikes: Tensor, window: float) -> Tensor:
    """The mean in which step t weighs exp(t / window)."""
    return _codes.exponential_decode(_as_floats(spikes), window)


def phase_decode(spikes: Tensor) -> Tensor:
    """The inverse of phase_encode: a spike at step t is worth 2 ** -(t + 1)."""
    return _codes.phase_decode(_as_floats(spikes))


def latency_decode(spikes: Tensor) -> Tensor:
    """The inverse of the linear latency_encode, by each neuron's first spike."""
    return _codes.latency_decode(_as_floats(spikes))


def readout(
    x_seq: Tensor, reduction: str = "mean", weight: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """The "mean", "max" or "sum" of the steps, through a linear layer if there is a weight [out, in]."""
    return _codes.readout(_as_floats(x_seq), choice(_codes.OverTime, "reduction", reduction), weight, bias)


def hybrid_blend(dense: Tensor, spiking: Tensor, gate: Tensor | float) -> Tensor:
    """(1 - gate) * dense + gate * spiking."""
    return _codes.hybrid_blend(dense, spiking, gate)


def propagate(spikes: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """spikes @ weight + bias, for weight [sources, targets]. Only the rows of neurons that fired are read."""
    return _synapses.propagate(_as_floats(spikes), weight, bias)


def spike_trace(spikes: Tensor, decay: Tensor | float, state: Tensor | None = None) -> Tensor:
    """h[t] = decay * h[t - 1] + spikes[t]."""
    return _synapses.spike_trace(_as_floats(spikes), decay, state)


def synapse_filter(spikes: Tensor, reciprocal_tau: Tensor | float, state: Tensor | None = None) -> Tensor:
    """A current that rises by each spike, and decays in the steps without one."""
    return _synapses.synapse_filter(_as_floats(spikes), reciprocal_tau, state)


def short_term_plasticity(
    spikes: Tensor,
    utilization: float = 0.2,
    tau_facilitation: float = 20.0,
    tau_depression: float = 100.0,
    state: Pair = (None, None),
) -> Released:
    """What Tsodyks and Markram's synapse releases at each step. Its state is u, and 1 - x."""
    amounts, u, depletion = _synapses.short_term_plasticity(
        _as_floats(spikes), utilization, tau_facilitation, tau_depression, *state
    )
    return Released(amounts, (u, depletion))


def spiking_attention(query: Tensor, key: Tensor, value: Tensor, scale: float = 0.125) -> Tensor:
    """scale * query @ key.mT @ value, in the cheaper order."""
    return _synapses.spiking_attention(query, key, value, scale)


def stdp(
    pre: Tensor,
    post: Tensor,
    tau_pre: float,
    tau_post: float,
    a_plus: Tensor | float = 1.0,
    a_minus: Tensor | float = 1.0,
    traces: Pair = (None, None),
) -> StdpUpdate:
    """The change of a weight [out, in] from pre [steps, ..., in] and post [steps, ..., out].

    A pair adds a_plus * exp(-lag / tau_pre) if pre leads, and takes a_minus * exp(-lag / tau_post) if post does.
    """
    decays = kept_per_step("tau_pre", tau_pre), kept_per_step("tau_post", tau_post)
    change, pre_trace, post_trace = _plasticity.stdp(
        _as_floats(pre), _as_floats(post), *decays, a_plus, a_minus, *traces, [], 1
    )
    return StdpUpdate(change, (pre_trace, post_trace))


def hebbian(
    pre: Tensor, post: Tensor, weight: Tensor, lr: Tensor | float, decay: Tensor | float = 0.0
) -> Tensor:
    """The change lr * mean(post ⊗ pre) - decay * weight, for pre [..., in] and post [..., out]."""
    return _plasticity.hebbian(_as_floats(pre), _as_floats(post), weight, lr, decay)


def _in_turn(x: Any, layers: Layers) -> Any:
    for layer in [layers] if callable(layers) else layers:
        x = layer(x)
    return x


def multi_step_forward(x_seq: Tensor, single_step_module: Layers) -> Any:
    """Runs a module, or a list of them, on each step in turn, and stacks each of its results."""
    if x_seq.dim() == 0 or x_seq.shape[0] == 0:
        raise ValueError(f"multi_step_forward: expected [steps, ...] with a step, got {list(x_seq.shape)}")
    return stacked(_in_turn(x, single_step_module) for x in x_seq.unbind(0))


def seq_to_ann_forward(x_seq: Tensor, stateless_module: Layers) -> Any:
    """Runs a module without state, or a list of them, on all of [steps, batch, ...] as one batch."""
    if x_seq.dim() < 2:
        raise ValueError(f"seq_to_ann_forward: expected [steps, batch, ...], got {list(x_seq.shape)}")
    batch = x_seq.flatten(0, 1)
    results, structure = _pytree.flatten(_in_turn(batch, stateless_module))
    for y in results:
        if y.shape[:1] != batch.shape[:1]:
            raise ValueError(
                f"seq_to_ann_forward: the module must keep the batch axis, but made {list(y.shape)} "
                f"of the steps of {list(x_seq.shape)}"
            )
    return _pytree.unflatten(structure, [y.unflatten(0, x_seq.shape[:2]) for y in results])
