"""Runs source text over the inputs of tensor_cases.py, with Rondo and with PyTorch."""

import numpy as np
import rondo
import torch
from tensor_cases import INPUTS


def names_for(library, source):
    names = {"T": library, "np": np}
    for name in INPUTS.keys() & set(compile(source, "case", "exec").co_names):
        values = INPUTS[name]
        differentiable = values.dtype == np.float32 and not name.startswith("edge")
        names[name] = library.tensor(values, requires_grad=differentiable)
    return names


def leaves(tree):
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, tuple | list) else [tree]


def assert_same(ours, theirs, what=""):
    if not isinstance(theirs, torch.Tensor):
        assert ours == theirs, what
        return
    assert str(ours.dtype) == str(theirs.dtype).replace("torch", "rondo"), what
    assert ours.shape == theirs.shape, what
    expected = theirs.detach().float() if theirs.dtype == torch.bfloat16 else theirs.detach()
    if theirs.is_floating_point():
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), rtol=2e-5, atol=2e-6, err_msg=what)
    else:
        np.testing.assert_array_equal(ours.numpy(), expected.numpy(), err_msg=what)


def compare(source):
    """Runs the source, which sets `result`, and compares that and its gradients for random weights."""
    ours, theirs = names_for(rondo, source), names_for(torch, source)
    exec(source, ours)
    exec(source, theirs)
    inputs = [name for name in INPUTS if name in theirs and theirs[name].requires_grad]
    for number, (y, expected) in enumerate(
        zip(leaves(ours["result"]), leaves(theirs["result"]), strict=True)
    ):
        assert_same(y, expected, f"result {number}")
        if not getattr(expected, "requires_grad", False):
            continue
        weights = np.random.default_rng(1).uniform(-1, 1, expected.shape).astype(np.float32)
        gradients = [
            library.autograd.grad(
                output,
                [names[name] for name in inputs],
                library.tensor(weights),
                True,
                materialize_grads=True,
            )
            for library, output, names in ((rondo, y, ours), (torch, expected, theirs))
        ]
        for name, gradient, expected_gradient in zip(inputs, *gradients, strict=True):
            assert_same(gradient, expected_gradient, f"the gradient of result {number} for {name}")
