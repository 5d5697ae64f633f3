"""Trains on this rank's share of each batch, in every way, and saves what it ends with: train.py FOLDER"""

import contextlib
import sys

import numpy as np
import rondo
import rondo.distributed as dist
from rondo import nn

dist.init_process_group()
rank, ranks = dist.get_rank(), dist.get_world_size()
random = np.random.default_rng(0)
data = rondo.utils.data.TensorDataset(
    rondo.tensor(random.standard_normal((64, 12), np.float32)), rondo.tensor(random.integers(3, size=64))
)


def train(compiled, accumulate):
    rondo.manual_seed(rank)  # Only rank 0's weights may count.
    layers = nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 3))
    model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.001)
    optimizer = rondo.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)

    def step(x, y):
        halves = list(zip(x.chunk(2), y.chunk(2), strict=True)) if accumulate else [(x, y)]
        for i, (inputs, labels) in enumerate(halves, 1):
            with model.no_sync() if i < len(halves) else contextlib.nullcontext():
                loss = nn.functional.cross_entropy(model(inputs), labels) / len(halves)
                loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.step()
        optimizer.zero_grad()

    def step_with_loss(x, y):
        optimizer.step(nn.functional.cross_entropy(model(x), y))

    run = step_with_loss if accumulate is None else step
    run = rondo.compile(run) if compiled else run
    sampler = rondo.utils.data.DistributedSampler(data)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for x, y in rondo.utils.data.DataLoader(data, batch_size=16 // ranks, sampler=sampler):
            run(x, y)
    return np.concatenate([p.detach().cpu().numpy().ravel() for p in model.parameters()])


def collectives(x):
    results = [x.clone() for _ in range(4)]
    for result, op in zip(results, (dist.ReduceOp.SUM, dist.ReduceOp.MIN, dist.ReduceOp.MAX), strict=False):
        dist.all_reduce(result, op)
    dist.broadcast(results[3], ranks - 1)
    gathered = [rondo.empty_like(x) for _ in range(ranks)]
    dist.all_gather(gathered, x)
    return rondo.stack(results + gathered)


if sys.argv[2:] == ["brief"]:
    results = {"compiled": train(True, False)}
else:
    results = {"eager": train(False, False), "compiled": train(True, False)}
    results |= {"accumulated": train(True, True), "from the loss": train(True, None)}
    mine = rondo.tensor([rank, -rank])
    results["collectives"] = collectives(mine).numpy()
    results["compiled collectives"] = rondo.compile(collectives)(mine.half()).numpy()
np.savez(f"{sys.argv[1]}/{rank}.npz", **results)
dist.destroy_process_group()
