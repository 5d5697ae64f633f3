"""Compares an operation's values and gradients with PyTorch's in float64, or with a formula written in it.

A file table_*.py in this folder lists CASES, and test_tables.py runs each in every Variant:

    op("softplus", normal(3, 5), beta=2)                 # nn.functional.softplus in both libraries
    op("fft.rfft", normal(8), oracle=...)                # else a path from the top of the package
    op("gcu", normal(7), oracle=lambda x: x * x.cos())   # the oracle takes the same arguments
    op(residual, normal(4))                              # residual(lib, x), with rondo and then with torch

An Input may stand anywhere among the arguments. Tolerances follow from the type alone, so a case cannot loosen them.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import rondo
import torch

# The error allowed, relative to a value plus the usual size of those beside it. float32 has room for the
# rounding of long sums and of elementary functions. A 16-bit result is computed in float32 and rounded a few times.
TOLERANCES = {"float32": 64 * 2.0**-24, "float16": 4 * 2.0**-11, "bfloat16": 4 * 2.0**-8}
# A gradient is a second pass over rounded results: that of tanh, 1 - y * y, keeps all of y's error however small
# it is. Its own gradient multiplies that error by the large factors of the chain rule.
STAGES = {"result": 1, "gradient": 4, "second gradient": 32}
# Inputs are of size one, so results that are smaller than this have cancelled, and keep the error of their terms.
LEAST_SCALE = 2.0**-4


@dataclass(frozen=True)
class Input:
    label: str
    draw: Callable[[np.random.Generator], np.ndarray]
    has_gradient: bool = True  # If it holds floats.
    is_state: bool = False

    def constant(self):
        return replace(self, has_gradient=False)

    def state(self):
        """The operation changes it in place, and what it then holds is one more result."""
        return replace(self, has_gradient=False, is_state=True)

    def map(self, function):
        return replace(self, draw=lambda random: function(self.draw(random)))

    def __repr__(self):
        return self.label


def _sized(shape):
    return "x".join(map(str, shape)) or "scalar"


def normal(*shape, mean=0.0, std=1.0):
    return Input(_sized(shape), lambda random: random.normal(mean, std, shape))


def uniform(*shape, low=0.0, high=1.0):
    return Input(_sized(shape), lambda random: random.uniform(low, high, shape))


def integers(*shape, low=0, high):
    return Input(_sized(shape), lambda random: random.integers(low, high, shape))


def ties(*shape):
    """Floats with only three values."""
    return Input(f"ties{_sized(shape)}", lambda random: random.integers(-1, 2, shape) * 1.0)


def booleans(*shape, share=0.5):
    return Input(_sized(shape), lambda random: random.random(shape) < share)


def values(data, label="values"):
    return Input(label, lambda _: np.array(data))


@dataclass(frozen=True)
class Case:
    function: str | Callable
    args: tuple
    kwargs: dict
    oracle: Callable | None
    extreme: bool
    half: bool
    twice: bool
    quick: bool

    @property
    def name(self):
        return self.function if isinstance(self.function, str) else self.function.__name__

    def __str__(self):
        arguments = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"{self.name}({','.join(arguments)})".replace(" ", "").replace("'", "")

    def inputs(self):
        found = []
        _substitute((self.args, self.kwargs), found.append)
        return found

    def call(self, lib, tensors):
        """The tensors among the results, followed by the states."""
        tensors = [x.clone() if spec.is_state else x for x, spec in zip(tensors, self.inputs(), strict=True)]
        remaining = iter(tensors)
        args, kwargs = _substitute((self.args, self.kwargs), lambda _: next(remaining))
        if lib is torch and self.oracle:
            results = self.oracle(*args, **kwargs)
        elif callable(self.function):
            results = self.function(lib, *args, **kwargs)
        else:
            home = lib.nn.functional if hasattr(lib.nn.functional, self.function) else lib
            results = reduce(getattr, self.function.split("."), home)(*args, **kwargs)
        return _flatten(results) + [
            x for x, spec in zip(tensors, self.inputs(), strict=True) if spec.is_state
        ]


def op(function, *args, oracle=None, extreme=False, half=True, twice=True, quick=False, **kwargs):
    """A case. Further keywords go to the operation.

    extreme: The values are beyond 16 bits, and differ so much in size that none excuses another's error.
    half:    It also runs in float16 and bfloat16.
    twice:   Gradients of gradients are compared too.
    quick:   It also runs on a software renderer, where each kernel takes a second to compile.
    """
    return Case(function, args, kwargs, oracle, extreme, half and not extreme, twice and not extreme, quick)


def _substitute(tree, function):
    if isinstance(tree, Input):
        return function(tree)
    if isinstance(tree, tuple | list):
        return type(tree)(_substitute(item, function) for item in tree)
    if isinstance(tree, dict):
        return {key: _substitute(item, function) for key, item in tree.items()}
    return tree


def _flatten(results):
    if isinstance(results, tuple | list):
        return [x for result in results for x in _flatten(result)]
    return [] if results is None else [results]


@dataclass(frozen=True)
class Variant:
    dtype: str = "float32"
    compiled: bool = False
    strided: bool = False  # Each input is a view with its axes reversed, and gaps between its elements.
    twice: bool = False

    def suits(self, case):
        return (case.half or self.dtype == "float32") and (case.twice or not self.twice)

    def __str__(self):
        return "-".join(
            [self.dtype, *(flag for flag in ("compiled", "strided", "twice") if getattr(self, flag))]
        )


EAGER, COMPILED = Variant(), Variant(compiled=True)
VARIANTS = [
    EAGER,
    COMPILED,
    Variant(strided=True),
    Variant(twice=True),
    Variant("float16"),
    Variant("bfloat16", compiled=True, strided=True),
]


def _rounded(array, dtype):
    """Floats as a type holds them, in float64."""
    array = np.asarray(array)
    if array.dtype.kind != "f":
        return array
    return torch.tensor(array).to(getattr(torch, dtype)).double().numpy()


def _upload(array, dtype):
    return rondo.tensor(array, dtype=getattr(rondo, dtype) if array.dtype.kind == "f" else None)


def _spread_out(array):
    return np.repeat(array.T, 2, axis=-1) if array.ndim else array


def _gather_in(x):
    return x[..., 1::2].permute(*reversed(range(x.ndim))) if x.ndim else x


def _gradients(lib, outputs, weights, leaves, again):
    pairs = [(y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]
    found = [None] * len(leaves)
    if pairs and leaves:
        ys, ws = [y for y, _ in pairs], [w.to(y.dtype) for y, w in pairs]
        found = lib.autograd.grad(ys, leaves, ws, create_graph=again, allow_unused=True)
    return [lib.zeros_like(x) if g is None else g for g, x in zip(found, leaves, strict=True)]


def _evaluate(lib, case, tensors, weights_for, twice):
    """The results, the gradients of their weighted sum, and perhaps the gradients of a weighted sum of those."""
    wanted = [
        spec.has_gradient and x.is_floating_point() for x, spec in zip(tensors, case.inputs(), strict=True)
    ]
    tensors = [x.detach().requires_grad_(wants) for x, wants in zip(tensors, wanted, strict=True)]
    leaves = [x for x in tensors if x.requires_grad]
    stages = [case.call(lib, tensors)]
    for again in [True, False] if twice else [False]:
        stages.append(_gradients(lib, stages[-1], weights_for(len(stages) - 1, stages[-1]), leaves, again))
    return [[x.detach() for x in stage] for stage in stages]


def assert_close(actual, expected, dtype="float32", *, extreme=False, stage="result", number=0):
    """`actual` is a tensor of Rondo's, and `expected` anything that NumPy can read."""
    actual, expected, what = actual.numpy(), np.asarray(expected), f"{stage} {number}"
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, what, strict=True)
        return
    nearest = _rounded(expected, dtype)
    expected = np.where(np.isfinite(nearest), expected, nearest)
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    scale = 1.0 if extreme or not sizes.size else max(np.sqrt(np.mean(sizes**2)), LEAST_SCALE)
    tolerance = TOLERANCES[dtype] * STAGES[stage]
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, tolerance, tolerance * scale, err_msg=what
    )


def assert_all_close(ours, theirs, stage="gradient"):
    """Of Rondo's tensors and PyTorch's."""
    for number, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        assert_close(x, y.numpy(force=True), stage=stage, number=number)


def check(case, variant=EAGER):
    """Runs on the default device."""
    random = np.random.default_rng(zlib.crc32(str(case).encode()))
    arrays = [_rounded(spec.draw(random), variant.dtype) for spec in case.inputs()]
    weights = []

    def draw_weights(_, outputs):
        weights.append([_rounded(random.normal(size=tuple(y.shape)), variant.dtype) for y in outputs])
        return [torch.tensor(w) for w in weights[-1]]

    expected = _evaluate(torch, case, [torch.tensor(array) for array in arrays], draw_weights, variant.twice)

    def run(tensors, given):
        def weights_for(stage, outputs):
            assert [tuple(y.shape) for y in outputs] == [w.shape for w in weights[stage]], "the shapes differ"
            return given[stage]

        tensors = [_gather_in(x) for x in tensors] if variant.strided else tensors
        return _evaluate(rondo, case, tensors, weights_for, variant.twice)

    actual = (rondo.compile(run) if variant.compiled else run)(
        [_upload(_spread_out(array) if variant.strided else array, variant.dtype) for array in arrays],
        [[_upload(w, variant.dtype) for w in stage] for stage in weights],
    )
    for kind, ours, theirs in zip(STAGES, actual, expected, strict=False):
        for number, (x, y) in enumerate(zip(ours, theirs, strict=True)):
            if y.is_floating_point():
                assert x.dtype == getattr(rondo, variant.dtype), f"{kind} {number} is {x.dtype}"
            assert_close(
                x, y.numpy(force=True), variant.dtype, extreme=case.extreme, stage=kind, number=number
            )
