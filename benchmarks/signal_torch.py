"""Times the cases of signal.cpp in PyTorch: signal_torch.py DEVICE [PREFIX...].

On a GPU each case is replayed from a CUDA graph, so that launches cost as little as they do in Rondo.
The linear scans and the fused Adam step have no counterpart, and index_add is left to use atomics.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

Case = tuple[str, list[int], Callable[[torch.Tensor], Any]]


def scatter(name: str, count: int, width: int, rows: int, used: int) -> Case:
    index = torch.randint(used, (count,))
    return (
        f"index_add {name} {rows}",
        [count, width],
        lambda x: torch.zeros(rows, width).index_add_(0, index, x),
    )


def filtered(shape: list[int]) -> Case:
    gains = torch.rand(shape[1] // 2 + 1)
    return "filter", shape, lambda x: torch.fft.irfft(torch.fft.rfft(x) * gains)


def on_pairs(function: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
    return lambda x: function(torch.view_as_complex(x))


def cases() -> Iterator[Case]:
    yield scatter("spread", 8192, 768, 50257, 50257)
    yield scatter("equal", 8192, 768, 50257, 1)
    yield scatter("spread", 128, 64, 1000, 1000)
    yield scatter("spread", 1024, 128, 65, 65)
    yield scatter("spread", 1 << 22, 1, 1 << 16, 1 << 16)
    yield scatter("equal", 1 << 22, 1, 1 << 16, 1)
    for shape in [1, 1 << 20], [64, 32000], [4096, 1024]:
        yield "sort", shape, partial(torch.sort, stable=True)
    for shape, k in ([65536, 64], 2), ([1, 151936], 50), ([256, 151936], 8):
        yield f"topk {k}", shape, partial(torch.topk, k=k)
    for shape in [1, 1 << 24], [4096, 4096], [8, 4096, 512]:
        yield "cumsum", shape, partial(torch.cumsum, dim=1)
    for length in 16, 64, 1000, 1024, 4096, 1009, 1 << 20:
        yield "fft", [(1 << 23) // length, length, 2], on_pairs(torch.fft.fft)
    yield "fft", [1, 4096, 2], on_pairs(torch.fft.fft)
    yield "fft2", [32, 512, 512, 2], on_pairs(torch.fft.fft2)
    for shape in [16384, 1024], [4096, 4096], [1, 1 << 20]:
        yield "rfft", shape, torch.fft.rfft
    yield "irfft", [16384, 513, 2], on_pairs(torch.fft.irfft)
    for shape in [256, 512], [16384, 1024]:
        yield filtered(shape)


def best_seconds(run: Callable[[], Any], on_gpu: bool) -> float:
    runs = 10 if on_gpu else 1
    run()
    if on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(runs):
                run()
        run = graph.replay
    times = []
    for _ in range(4):
        start = time.perf_counter()
        run()
        if on_gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / runs)
    return min(times)


def main(device: str, *prefixes: str) -> None:
    torch.set_default_device(device)
    for name, shape, function in cases():
        label = f"{name} {shape}"
        if label.startswith(prefixes or ""):
            seconds = best_seconds(partial(function, torch.rand(shape)), device != "cpu")
            print(f"{label:42} {seconds * 1e6:10.1f} us", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
