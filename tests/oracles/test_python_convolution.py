"""Convolutions and their gradients, against PyTorch."""

import numpy as np
import pytest
import rondo
import torch

# The operation, the shapes of its input, weight and bias, and its options.
CASES = [
    ("conv1d", (3, 4, 19), (6, 2, 4), 6, {"stride": 3, "padding": 2, "groups": 2}),
    ("conv1d", (5, 11), (7, 5, 4), 7, {"padding": "same", "dilation": 3}),
    ("conv2d", (2, 9, 12, 7), (10, 9, 2, 5), 10, {"padding": "same"}),
    ("conv2d", (2, 6, 9, 10), (12, 1, 3, 3), 12, {"padding": "valid", "stride": (1, 2), "groups": 6}),
    ("conv2d", (3, 5, 11, 13), (8, 5, 3, 2), 8, {"stride": (2, 3), "padding": (4, 1), "dilation": (1, 2)}),
    ("conv2d", (0, 3, 5, 5), (4, 3, 3, 3), 4, {}),
    ("conv_transpose1d", (6, 9), (6, 2, 5), 4, {"stride": 3, "padding": 4, "output_padding": 2, "groups": 2}),
    ("conv_transpose2d", (2, 8, 5, 6), (8, 5, 4, 4), 5, {"stride": 2, "padding": 1}),
    (
        "conv_transpose2d",
        (2, 3, 4, 3),
        (3, 6, 2, 3),
        6,
        {"stride": (3, 2), "output_padding": 1, "dilation": (1, 3)},
    ),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "x", "weight", "bias", "options"), CASES)
def test_values_and_gradients(one_device, name, x, weight, bias, options):
    # Small integers keep every sum exact.
    def results(library):
        random = np.random.default_rng(1)

        def integers(shape):
            return library.tensor(random.integers(-4, 5, shape).astype(np.float32), requires_grad=True)

        inputs = [integers(shape) for shape in (x, weight, bias)]
        y = getattr(library, name)(*inputs, **options)
        (y * integers(tuple(y.shape))).sum().backward()
        return [y.detach().numpy()] + [tensor.grad.numpy() for tensor in inputs]

    for ours, theirs in zip(results(rondo), results(torch), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_an_unknown_padding_is_refused(one_device):
    with pytest.raises(ValueError, match="conv1d: padding is 'full'"):
        rondo.conv1d(rondo.ones(1, 3), rondo.ones(1, 1, 2), padding="full")
