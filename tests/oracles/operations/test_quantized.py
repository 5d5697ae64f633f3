"""Products with quantised weights, against (codes - zero points) * scales in NumPy."""

import numpy as np
import pytest
import rondo
import rondo.nn.functional as F

from .harness import assert_close

OUTPUTS = 19


def exact_in_int8(random, rows, width):
    """Rounding these to int8 or to float16, as a tuned kernel may, changes nothing."""
    x = random.integers(-127, 128, (rows, width))
    x[:, ::32] = 127
    return x / 128


def check_product(matrix, weight, rows, random):
    x, bias, gradient = (
        exact_in_int8(random, rows, weight.shape[1]),
        random.normal(size=OUTPUTS),
        exact_in_int8(random, rows, OUTPUTS),
    )
    leaves = [rondo.tensor(array, requires_grad=True) for array in (x, bias)]
    y = F.quantized_linear(leaves[0], matrix, leaves[1])
    y.backward(rondo.tensor(gradient))
    assert matrix.shape == weight.shape
    assert_close(matrix.dequantize(), weight)
    assert_close(y.detach(), x @ weight.T + bias)
    assert_close(leaves[0].grad, gradient @ weight)
    assert_close(leaves[1].grad, gradient.sum(0))


def powers_of_two(random, shape):
    return 2.0 ** random.integers(-6, -2, shape)


def any_floats(random, shape):
    return random.uniform(0.01, 0.1, shape).astype(np.float32).astype(np.float64)


# The range of the codes, the width, the groups, the scales, the zero points, and what holds the matrix.
LAYOUTS = [
    ((-128, 128), 96, 3, powers_of_two, None, "q8_0"),
    ((-128, 128), 64, 1, any_floats, None, "q8_0"),
    ((0, 16), 128, 2, powers_of_two, [8], "q4_0"),
    ((0, 16), 96, 3, powers_of_two, [0, 3, 7.5, 15], "q4_1"),
    ((-8, 8), 96, 3, powers_of_two, [-8, 0, 7], "q5_0"),
    ((0, 16), 64, 2, any_floats, [3, 8], "u8"),
    ((0, 256), 64, 2, powers_of_two, [0, 255], "u8"),
    ((-128, 128), 35, 5, any_floats, [-3, 0.5], "i8"),
]


@pytest.mark.parametrize("rows", [1, 37])
@pytest.mark.parametrize(("span", "width", "groups", "draw_scales", "zeros", "holder"), LAYOUTS)
def test_grouped_weights(one_device, rows, span, width, groups, draw_scales, zeros, holder):
    random = np.random.default_rng(width)
    codes = random.integers(*span, (OUTPUTS, width))
    scales = draw_scales(random, (OUTPUTS, groups))
    zero_points = random.choice(zeros or [0], (OUTPUTS, groups))
    matrix = F.QuantizedMatrix(
        rondo.tensor(codes, dtype=rondo.int8 if span[0] < 0 else rondo.uint8),
        rondo.tensor(scales),
        rondo.tensor(zero_points) if zeros else None,
    )
    assert matrix.format == holder
    weight = (codes.reshape(OUTPUTS, groups, -1) - zero_points[..., None]) * scales[..., None]
    check_product(matrix, weight.reshape(OUTPUTS, width), rows, random)


@pytest.mark.parametrize(("width", "holder"), [(64, "q4_0"), (13, "i8")])
def test_ternary_weights(one_device, width, holder):
    random = np.random.default_rng(0)
    weight = random.normal(size=(OUTPUTS, width)).astype(np.float32)
    matrix = F.QuantizedMatrix.ternary(rondo.tensor(weight))
    scale = np.abs(weight).mean(dtype=np.float64)
    assert matrix.format == holder
    check_product(matrix, np.clip(np.round(weight / scale), -1, 1) * scale, 3, random)


def test_a_group_that_is_not_finite_spoils_only_itself(one_device):
    y = F.fake_quantize_int8(rondo.tensor([1, np.inf, 1, np.nan, 127, 2.4]), 2)
    assert_close(y, [np.nan] * 4 + [127, 2])
