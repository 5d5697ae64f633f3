"""The same network in rondo.snn and in SpikingJelly, and inputs for both."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import rondo
import torch


def library(lib, package):
    names = ("encoding", "functional", "layer", "learning", "monitor", "neuron")
    return SimpleNamespace(
        lib=lib, nn=lib.nn, **{name: importlib.import_module(f"{package}.{name}") for name in names}
    )


with pytest.MonkeyPatch.context() as patch:
    # SpikingJelly imports TensorBoard for its monitor of GPU load, which no test uses.
    patch.setitem(sys.modules, "torch.utils.tensorboard", SimpleNamespace(SummaryWriter=None))
    OURS, THEIRS = library(rondo, "rondo.snn"), library(torch, "spikingjelly.activation_based")


def twins(build):
    """Ours, and theirs in float64, with the same random parameters."""
    torch.manual_seed(0)
    ours, theirs = build(OURS), build(THEIRS)
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    ours.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    return ours, theirs.double()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def spikes(*shape, seed=0):
    return (normal(*shape, seed=seed) > 0.4).astype(np.float32)
