"""Trains one library's models on one device, and prints a line of JSON for each.

measure.py DEVICE SECONDS TASK:MODE...

A mode is `eager`, `compiled` (Rondo's compile), `graph` (PyTorch's CUDA graph) or `profile` (Rondo's steps).
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from models import TASKS, F, Task, initialised, torch

Step = Callable[[Any, Any], Any]
IS_RONDO = torch.__name__ == "rondo"


def make_step(task: Task, device: str, mode: str) -> Step:
    model = initialised(task, device)
    options = {} if IS_RONDO else {"fused": True, "capturable": mode == "graph"}
    optimizer = torch.optim.AdamW(model.parameters(), lr=task.learning_rate, **options)

    def step(x: Any, y: Any) -> Any:
        if task.mixed:
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = F.cross_entropy(model(x), y)
        else:
            loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    if mode == "eager":
        return step
    compiled: Step = as_cuda_graph(step) if mode == "graph" else torch.compile(step)
    return compiled


def as_cuda_graph(step: Step) -> Step:
    """The first call runs eagerly on a side stream, as capture requires, and the second captures."""
    graph = torch.cuda.CUDAGraph()
    inputs: list[Any] = []
    results: list[Any] = []

    def replay(x: Any, y: Any) -> Any:
        if not inputs:
            inputs.extend([x.clone(), y.clone()])
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                loss = step(*inputs)
            torch.cuda.synchronize()
            return loss
        if not results:
            with torch.cuda.graph(graph):
                results.append(step(*inputs))
        inputs[0].copy_(x)
        inputs[1].copy_(y)
        graph.replay()
        return results[0]

    return replay


def best_step_time(step: Step, batches: list[tuple[Any, Any]], seconds: float) -> float:
    """Each timing runs steps on changing batches without waiting, and then reads the last loss."""
    best, count = float("inf"), 2
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        start = time.perf_counter()
        for i in range(count):
            loss = step(*batches[i % len(batches)])
        loss.item()
        best = min(best, (time.perf_counter() - start) / count)
        count = max(2, int(seconds / 6 / best))
    return best


def measure(name: str, mode: str, device: str, seconds: float) -> dict[str, Any]:
    task = TASKS[name]
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
    step = make_step(task, device, mode)
    random = np.random.default_rng(2)
    arrays = (task.batch(random) for _ in range(task.steps if seconds > 0 else 3))
    batches = [(torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)) for x, y in arrays]
    start = time.perf_counter()
    losses = [step(*batches[0]).item()]
    result: dict[str, Any] = {"task": name, "mode": mode, "first_step": time.perf_counter() - start}
    result["losses"] = losses + [step(*batch).item() for batch in batches[1:]]
    if seconds > 0:
        result["seconds"] = best_step_time(step, batches, seconds)
    if device != "cpu":
        result["peak_bytes"] = torch.cuda.max_memory_allocated()
    if mode == "profile":
        program: Any = step
        result["plan"] = program.describe()
        result["steps"] = [
            min(time.seconds for time in times)
            for times in zip(*(program.profile() for _ in range(3)), strict=True)
        ]
    return result


def main() -> None:
    device, seconds, *cases = sys.argv[1:]
    if IS_RONDO:
        torch.set_default_device(device)
    for case in cases:
        name, mode = case.split(":")
        print(json.dumps(measure(name, mode, device, float(seconds))), flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
