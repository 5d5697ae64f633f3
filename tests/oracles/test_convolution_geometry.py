"""The CPU's convolution turns strides into phases and images into bands, so it gets many random geometries."""

import math
import random

import numpy as np
import pytest
import rondo
import torch


def random_layer(choose):
    while True:
        groups, inputs, outputs = choose([1, 1, 2, 3]), choose([1, 2, 5, 70]), choose([1, 2, 3, 8, 17, 100])
        x = (choose([1, 2, 5]), groups * inputs, choose([1, 2, 7, 13, 50]), choose([1, 3, 9, 37, 150]))
        weight = (groups * outputs, inputs, choose(range(1, 6)), choose(range(1, 6)))
        stride, padding, dilation = (
            (choose(values), choose(values)) for values in ([1, 1, 2, 3, 7], [0, 1, 2, 6], [1, 1, 2, 5])
        )
        fits = all(x[2 + i] + 2 * padding[i] > dilation[i] * (weight[2 + i] - 1) for i in range(2))
        if fits and math.prod(weight) * x[0] * x[2] * x[3] < 2e7:
            return x, weight, (stride, padding, dilation, groups)


def output_and_gradients(library, x, weight, options, dtype):
    x, weight = (library.tensor(v, dtype=dtype, device="cpu", requires_grad=True) for v in (x, weight))
    y = library.nn.functional.conv2d(x, weight, None, *options)
    gradient = np.random.default_rng(0).standard_normal(tuple(y.shape), np.float32)
    y.backward(library.tensor(gradient, dtype=dtype, device="cpu"))
    return [v.detach().numpy() for v in (y, x.grad, weight.grad)]


@pytest.mark.parametrize("seed", range(80))
def test_a_random_geometry_matches_pytorch(seed):
    *shapes, options = random_layer(random.Random(seed).choice)
    x, weight = (np.random.default_rng(seed).standard_normal(shape, np.float32) for shape in shapes)
    ours = output_and_gradients(rondo, x, weight, options, rondo.float32)
    theirs = output_and_gradients(torch, x, weight, options, torch.float64)
    for found, expected in zip(ours, theirs, strict=True):
        assert np.abs(found - expected).max() <= 1e-5 * (1 + np.abs(expected).max()), (shapes, options)
