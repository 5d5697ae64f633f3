"""Products, with what is fused around them, and the basics of tensors."""

import numpy as np
import torch
import torch.nn.functional as F

from .harness import booleans, integers, normal, op, ties, values


def weight(outputs, inputs):
    return normal(outputs, inputs, std=max(inputs, 1) ** -0.5)


def transposed_product(lib, a, b):
    return a.mT @ b.mT


def mlp_with_residual(lib, x, up, up_bias, down):
    F = lib.nn.functional
    return x + F.linear(F.gelu(F.linear(x, up, up_bias), approximate="tanh"), down)


def normed_projections(lib, x, gain, query, key, value):
    F = lib.nn.functional
    return [F.linear(F.rms_norm(x, gain.shape, gain, 1e-6), w) for w in (query, key, value)]


def embedded_layer(lib, ids, table, gain, w):
    F = lib.nn.functional
    return F.silu(F.linear(F.layer_norm(F.embedding(ids, table), gain.shape, gain), w))


def residual_relu(lib, x, y):
    return lib.relu(x + y)


def sum_of_squares(lib, x):
    return (x * x).sum()


def through_float16(lib, x):
    return x.T.half().to(x.dtype)


def addition_linear(x, w, bias=0):
    return bias - (x.unsqueeze(-2) - w).abs().sum(-1)


def lora_merge(w, a, b, alpha):
    return w + alpha / len(a) * b @ a


def lora_linear(x, w, a, b, alpha, bias=None):
    return F.linear(x, lora_merge(w, a, b, alpha), bias)


def lora_embedding(ids, w, a, b, alpha):
    return lora_merge(w.T, a, b, alpha).T[ids]


def grouped(x, group_size):
    return F.pad(x, (0, -x.shape[-1] % group_size)).unflatten(-1, (-1, group_size))


def quantize_int8(x, group_size=32):
    groups = grouped(x.detach(), group_size)
    scales = groups.abs().amax(-1, keepdim=True) / 127
    codes = (groups / scales).round().nan_to_num().flatten(-2)[..., : x.shape[-1]]
    return codes.to(torch.int8), scales.squeeze(-1)


def fake_quantize_int8(x, group_size=32):
    codes, scales = quantize_int8(x, group_size)
    return codes * scales.repeat_interleave(group_size, -1)[..., : x.shape[-1]] + (x - x.detach())


def fake_quantize_ternary(w):
    scale = w.detach().abs().mean()
    return (w.detach() / scale).round().clamp(-1, 1) * scale + (w - w.detach())


# No value lies halfway between two codes, since the largest magnitude of each group is odd.
def untied(x):
    x[..., ::4] = 101
    return x / 64


CASES = [
    op("matmul", normal(33, 65), normal(65, 17), quick=True),
    op("matmul", normal(130, 257), normal(257, 131)),
    op("matmul", normal(2, 1, 5, 7), normal(3, 7, 4), quick=True),
    op("matmul", normal(7), normal(3, 7, 4)),
    op("matmul", normal(3, 4, 7), normal(7)),
    op("matmul", normal(7), normal(7)),
    op("matmul", normal(1, 1), normal(1, 1)),
    op("matmul", normal(0, 3), normal(3, 4)),
    op("matmul", normal(2, 0), normal(0, 4)),
    op("matmul", normal(0, 2, 3), normal(0, 3, 4)),
    op("matmul", values([[1e30, 1], [1e-30, 0]]), values([[1e-30, 2], [1, 3]]), extreme=True),
    op("bmm", normal(3, 5, 9), normal(3, 9, 2)),
    op(transposed_product, normal(2, 9, 5), normal(2, 3, 9)),
    op("linear", normal(2, 19, 37), weight(11, 37), normal(11)),
    op("linear", normal(37), weight(11, 37), normal(11)),
    op("linear", normal(3, 64), weight(5, 64)),
    op("linear", normal(0, 4), weight(3, 4), normal(3)),
    op(mlp_with_residual, normal(9, 16), weight(33, 16), normal(33), weight(16, 33)),
    op(normed_projections, normal(2, 24), normal(24), weight(16, 24), weight(8, 24), weight(8, 24)),
    op(embedded_layer, integers(2, 5, high=7), normal(7, 12), normal(12), weight(9, 12)),
    op("addition_linear", normal(2, 5, 13), normal(7, 13), normal(7), oracle=addition_linear),
    op("addition_linear", ties(6), ties(4, 6), oracle=addition_linear),
    op("addition_linear", normal(0, 3), normal(4, 3), oracle=addition_linear),
    op(
        "lora_linear",
        normal(2, 5, 13),
        weight(7, 13),
        weight(3, 13),
        weight(7, 3),
        4,
        normal(7),
        oracle=lora_linear,
    ),
    op("lora_merge", normal(7, 13), normal(3, 13), normal(7, 3), 16, oracle=lora_merge),
    op(
        "lora_embedding",
        integers(2, 6, high=9),
        normal(9, 5),
        normal(2, 9),
        normal(5, 2),
        4,
        oracle=lora_embedding,
    ),
    op("quantize_int8", integers(3, 70, low=-100, high=100).map(untied), oracle=quantize_int8, half=False),
    op("quantize_int8", values(np.zeros((2, 5)), "zeros"), 4, oracle=quantize_int8, half=False),
    op(
        "fake_quantize_int8",
        integers(3, 70, low=-100, high=100).map(untied),
        oracle=fake_quantize_int8,
        quick=True,
    ),
    op("fake_quantize_int8", integers(9, low=-100, high=100).map(untied), 64, oracle=fake_quantize_int8),
    op("fake_quantize_ternary", normal(5, 9), oracle=fake_quantize_ternary),
    op("cat", [normal(2, 3), normal(2, 0), normal(2, 5)], 1),
    op("stack", [normal(2, 3), normal(2, 3)], -1),
    op("index_select", normal(3, 5, 2), 1, integers(9, high=5)),
    op("index_select", normal(3, 5), 0, integers(0, high=3)),
    op("gather", normal(3, 5), 1, integers(3, 8, high=5)),
    op("transpose", normal(3, 5, 2), 0, 2),
    op("where", booleans(3, 1), normal(5), normal(2, 3, 5)),
    op("add", normal(3, 1, 5), normal(4, 1)),
    op(residual_relu, normal(3, 5), normal(5)),
    op(sum_of_squares, normal(7, 10007), half=False),
    op(through_float16, normal(3, 5).constant()),
]
