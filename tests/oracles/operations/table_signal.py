"""Scans, sorting, scatter and Fourier transforms."""

from math import inf, nan

import torch

from .harness import integers, normal, op, ties, uniform, values


def linear_scan(a, x, dim, state=None, reverse=False):
    pairs = list(zip(*(y.unbind(dim) for y in torch.broadcast_tensors(a, x)), strict=True))
    order = -1 if reverse else 1
    h, steps = 0 if state is None else state, []
    for decay, value in pairs[::order]:
        h = decay * h + value
        steps.append(h)
    return torch.stack(steps[::order], dim)


def stable_sort(x, dim=-1, descending=False):
    return tuple(x.sort(dim=dim, descending=descending, stable=True))


def stable_topk(x, k, dim=-1, largest=True):
    return [y.narrow(dim, 0, k) for y in stable_sort(x, dim, largest)]


def fourier(lib, name, x, **options):
    """Complex numbers come and go as pairs along a last axis."""
    y = getattr(lib.fft, name)(x if name.startswith("rfft") else lib.complex(*x.unbind(-1)), **options)
    return y if name.startswith("irfft") else (y.real, y.imag)


def transform(name, *shape, **options):
    return op(
        fourier, name, normal(*shape) if name.startswith("rfft") else normal(*shape, 2), half=False, **options
    )


CASES = [
    op("linear_scan", uniform(3, 257, low=-1), normal(3, 257), 1, oracle=linear_scan),
    op("linear_scan", uniform(5), normal(2, 37, 5), 1, normal(2, 5), oracle=linear_scan),
    op("linear_scan", uniform(9, 1), normal(9, 4), 0, normal(4), reverse=True, oracle=linear_scan),
    op("linear_scan", ties(2, 70), normal(2, 70), -1, oracle=linear_scan),
    op("cumsum", normal(3, 5003), 1),
    op("cumsum", normal(7, 3), 0),
    op("cumsum", normal(2, 1), 0, quick=True),
    op("cumsum", normal(2, 0), 1),
    op("cumsum", integers(3, 40, low=-9, high=9), -1),
    op("cumprod", ties(4, 9), 1, twice=False),
    op("sort", ties(3, 67), oracle=stable_sort, quick=True),
    op("sort", normal(2, 5003), descending=True, oracle=stable_sort),
    op("sort", ties(9, 4), dim=0, descending=True, oracle=stable_sort),
    op("sort", values([1, nan, -inf, 0.0, -0.0, inf, nan, -1e38]), oracle=stable_sort, extreme=True),
    op("sort", normal(3, 0), oracle=stable_sort),
    op("topk", ties(3, 1031), 7, oracle=stable_topk),
    op("topk", normal(9, 4), 9, 0, False, oracle=stable_topk),
    op("topk", normal(3, 5), 0, oracle=stable_topk),
    op("scatter_add", normal(5, 7), 0, integers(33, 7, high=5), normal(33, 7)),
    op("scatter_add", normal(3, 4), 1, integers(2, 131, high=4), normal(2, 131)),
    op("scatter_add", normal(3, 4), 1, integers(3, 0, high=4), normal(3, 0)),
    op("index_add", normal(2, 5, 3), 1, integers(67, high=5), normal(2, 67, 3)),
    *(transform(name, 3, n) for name in ("fft", "ifft", "rfft") for n in (1, 2, 15, 64, 97, 360)),
    transform("fft", 2, 16, quick=True),
    transform("fft", 8209),
    transform("fft", 1 << 15),
    transform("fft", 7, 3, n=10, dim=0, norm="ortho"),
    transform("irfft", 3, 9),
    transform("irfft", 3, 9, n=13, norm="forward"),
    transform("fft2", 2, 6, 7),
    transform("rfft2", 2, 5, 8),
    transform("irfft2", 2, 5, 4),
]
