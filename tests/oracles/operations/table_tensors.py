"""The tensor library. test_python_tensors.py has the other ways to spell each call."""

from functools import partial

import numpy as np

from .harness import booleans, integers, normal, op, ties, uniform, values

SPECIAL = values(
    [0, 1e-30, -1e-10, 0.3, -0.45, 2.5, -3.5, 30, 89, -200, np.inf, -np.inf, np.nan], "special"
).constant()


def method(name):
    def call(lib, x, *args, **kwargs):
        return getattr(x, name)(*args, **kwargs)

    call.__name__ = f"Tensor.{name}"
    return call


def whole_quotients(lib, x):
    """Several round up to a whole number in float32."""
    divisors = lib.tensor([0.1, 0.1, -0.1, 0.3, 2, np.inf, 0], dtype=lib.float32)
    return x.float() // divisors, x.float() // 0.1, lib.div(x.float(), -0.1, rounding_mode="floor")


def read_by_arrays(lib, x, rows, columns):
    return x[rows, 1:, columns], x[:, rows], x[..., None, -1]


def assign_by_arrays(lib, x, y, mask):
    x = x.clone()
    x[[2, 0], :, [1, -1]] = y
    x[mask] = 2
    x[1, ::2] *= x[0, 0].clone()
    return x


CASES = [
    *[
        op(name, normal(3, 37))
        for name in ("sign", "ceil", "trunc", "square", "expm1", "exp2", "atan", "sinh", "cosh")
    ],
    *[op(name, uniform(3, 37, low=0.1, high=5)) for name in ("log1p", "log2", "log10", "reciprocal")],
    *[op(name, uniform(3, 37, low=-0.9, high=0.9)) for name in ("log1p", "tan", "asin", "acos")],
    *[
        op(name, SPECIAL, extreme=True)
        for name in ("sign", "trunc", "log1p", "expm1", "log2", "sinh", "isfinite")
    ],
    op("nan_to_num", SPECIAL, 1.0, 2.0, -3.0, extreme=True),
    *[
        op(name, normal(5, 7, std=9), uniform(7, low=0.5, high=3))
        for name in ("remainder", "fmod", "logaddexp")
    ],
    *[op("pow", uniform(19, low=0.2, high=3), exponent) for exponent in (2, 3, -1, 0.5, -0.5, 2.5)],
    op(whole_quotients, values([1, 7, -1, 0.9, -6, 5, 3]).constant(), half=False, twice=False),
    op("xlogy", ties(7), 3.0),
    op("lerp", normal(3, 5), normal(5), uniform(3, 1)),
    op("masked_fill", normal(3, 5), booleans(5), -2.0),
    *[
        # Around zero, a whole sum would cancel to less than the rounding of its partial sums.
        op(name, normal(3, 5, 7, mean=0.5), dims, keepdim=len(dims) == 1)
        for name in ("sum", "mean", "amax", "var", "std", "logsumexp")
        for dims in ((1,), (0, 2), (0, 1, 2))
    ],
    op("var", normal(3, 300, mean=100), 1, half=False),
    *[op(name, normal(2, 0), 1) for name in ("sum", "prod", "logsumexp")],
    op("prod", ties(9, 3), 1),
    op("prod", uniform(3, 37, low=0.8, high=1.2), 1),
    *[op(name, ties(5, 7), dim) for name in ("max", "min", "argmin", "any", "all") for dim in (0, 1)],
    *[
        op("linalg.vector_norm", normal(5, 7), order, 1, twice=1 < order < np.inf)
        for order in (1, 2, 3, np.inf)
    ],
    op("dot", normal(37), normal(37)),
    op("outer", normal(3), normal(5)),
    op("einsum", "bhqd,bhkd->bhqk", normal(2, 3, 5, 7), normal(2, 3, 9, 7)),
    op("einsum", "...ii,ij->j...", normal(2, 3, 3), normal(3, 5)),
    *[op("cdist", normal(2, 5, 7), normal(3, 7), order, twice=False) for order in (1, 2)],
    *[op(name, normal(5, 7), offset) for name in ("tril", "triu", "diag") for offset in (0, -2)],
    op("diag", normal(3), 1),
    op("split", normal(3, 7), 3, 1),
    op("unbind", normal(3, 5), 1),
    op("repeat_interleave", normal(3, 5), 2, 0),
    op(method("repeat"), normal(3, 5), 2, 1, 3),
    *[
        op(method("unfold"), normal(3, 11, 2), 1, size, step)
        for size, step in ((3, 1), (2, 2), (2, 3), (5, 2))
    ],
    op(read_by_arrays, normal(3, 4, 5), integers(6, low=-3, high=3), integers(2, 1, low=-5, high=5)),
    *[
        op("scatter_reduce", normal(3, 4), 1, integers(3, 7, high=4), normal(3, 7), how, include_self=own)
        for how in ("sum", "mean", "prod", "amax", "amin")
        for own in (True, False)
    ],
    *[
        op("scatter_reduce", source(5, 2), 0, integers(19, 2, high=4), source(19, 2), how, twice=False)
        for how in ("mean", "prod", "amax")
        for source in (ties, partial(integers, low=-2, high=3))
    ],
    op(
        "scatter_reduce",
        values([1.0, 2, 3, 4, -np.inf]).constant(),
        0,
        values([3, 0, 1, 0, 1, 2]),
        values([5, np.nan, np.inf, 7, 0, -np.inf]).constant(),
        "amax",
        include_self=False,
        extreme=True,
    ),
    op("scatter_reduce", integers(3, 4, high=9), 1, integers(2, 5, high=4), integers(3, 6, high=9), "amin"),
    op(method("scatter_reduce_"), normal(3).state(), -1, values([2]), normal(1).constant(), "amin"),
    op(assign_by_arrays, normal(3, 4, 5), normal(4), booleans(3, 4)),
]
