"""Small functions that between them use the operations of a saved program's CPU target.

Run as a script, it writes the like of tests/saved/fixtures to a folder. Those files stand for what users have saved, so
they are never written again: a new operation or version gets a new file.
"""

import sys
from pathlib import Path

import numpy as np
import rondo
from rondo.nn import functional as F  # noqa: N812


def normal(*shape, seed=0):
    return rondo.tensor(np.random.default_rng([seed, *shape]).standard_normal(shape))


def with_gradients(function, *leaves):
    def run():
        y = function(*leaves)
        return y.detach(), *rondo.autograd.grad(y.square().sum(), leaves)

    for leaf in leaves:
        leaf.requires_grad_()
    return run


def leaky(potential, current):
    potential = potential * 0.5 + current.tanh()
    return potential, potential


def functions():
    """By name. They take no arguments, and give tuples."""
    x, y = normal(3, 8), normal(3, 8, seed=1)
    i, j = rondo.tensor([5, -3, 12], dtype=rondo.int32), rondo.tensor([2, 0, 1], dtype=rondo.int32)
    cos, sin = normal(3, 4), normal(3, 4, seed=1)
    heads = [normal(1, 2, 5, 8, seed=seed) for seed in range(3)]
    queries, entries = normal(64, 8), normal(40, 8)
    grid = rondo.sphere.Grid(7)
    field = normal(grid.nlat, grid.nphi)

    def floats():
        size = x.abs()
        unary = [-x, x.exp(), size.log(), size.sqrt(), size.rsqrt(), x.sin(), x.cos(), x.tanh(), x.erf()]
        binary = [x + y, x - y, x * y, x / y, x.maximum(y), x.minimum(y), size**y, rondo.atan2(x, y)]
        return (rondo.stack([*unary, x.sigmoid(), x.floor(), x.round(), *binary, rondo.where(x < y, x, y)]),)

    def integers():
        words = [~i, i % 5, i & j, i | j, i ^ j, i << j, i >> j, i + rondo.arange(3).int()]
        return rondo.stack(words), rondo.stack([i == j, i != j, i <= j]), x.half(), x.view(rondo.int32)

    def nearest():
        many = (rondo.arange(2**19).float().reshape(-1, 8) * 2**-16).square().cos()  # Enough to use bounds.
        bits = rondo.search.distances(i[:, None], j[:, None], "hamming")
        return *rondo.search.topk(x, entries, 2), rondo.search.topk(queries, many, 1, "cosine")[0], bits

    return {
        "floats": floats,
        "integers": integers,
        "rows": lambda: (
            rondo.stack([F.rms_norm(x, (8,)), F.layer_norm(x, (8,)), x.softmax(1), x.log_softmax(1)]),
            rondo.stack([x.sum(1), x.amax(1), x.amin(1)]),
            rondo.stack([F.rope(x, cos, sin), F.rope(x, cos, sin, True)]),
        ),
        "indices": lambda: (x[j], x.index_add(0, j, y), *x.topk(3), x.cumsum(1), i.cumsum(0), i.sort()[0]),
        "product": with_gradients(
            lambda a, b: rondo.utils.checkpoint.checkpoint(lambda c: (c @ b).sin(), a),
            normal(3, 8),
            normal(8, 5),
        ),
        "convolution": with_gradients(
            lambda image, weight: F.conv2d(image, weight, padding=(1, 0), dilation=(1, 2)),
            normal(1, 2, 4, 5),
            normal(3, 2, 3, 2),
        ),
        "attention": with_gradients(
            lambda *qkv: F.scaled_dot_product_attention(*qkv, dropout_p=0.25, is_causal=True), *heads
        ),
        "loop": with_gradients(lambda series: rondo.scan(leaky, x[0], series)[1], normal(20, 8)),
        "recurrence": lambda: (rondo.linear_scan(x.sigmoid(), y, 1, y[:, 0], reverse=True),),
        "fourier": lambda: (
            rondo.fft.irfft(rondo.fft.rfft(x) * 2),
            rondo.fft.fft(entries.flatten()[:11]).real,
        ),
        "sphere": lambda: (rondo.sphere.synth(grid, rondo.sphere.analys(grid, field)),),
        "nearest": nearest,
        "spikes": lambda: (rondo.snn.functional.propagate((x > 0).float(), entries[:8]),),
    }


def save_with_results(path, programs, state=None, **options):
    """Each program runs once when it is loaded, in the order of the names. Its result n should equal state "NAME.n"."""
    state = dict(state or {})
    compiled = {name: rondo.compile(programs[name]) for name in sorted(programs)}
    before = {name: x.clone() for name, x in state.items()}, rondo.get_rng_state()
    for name, program in compiled.items():
        state |= {f"{name}.{n}": result.clone() for n, result in enumerate(program())}
    for name, x in before[0].items():
        state[name].copy_(x)
    rondo.set_rng_state(before[1])
    rondo.save_programs(path, compiled, state=state, **options)


def write_fixtures(folder):
    rondo.set_default_device("cpu")
    save_with_results(folder / "operations-v1.rondo", functions())
    total, x = normal(2, 3), normal(2, 3, seed=1)
    programs = {"add": lambda: (total.add_(x),), "read": lambda: (total.softmax(1),)}
    for name, targets in (("model", ["vulkan", "webgpu"]), ("cuda", ["cuda"])):
        save_with_results(folder / f"{name}-v1.rondo", programs, {"total": total}, targets=["cpu", *targets])


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
