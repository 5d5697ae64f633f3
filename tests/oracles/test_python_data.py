"""rondo.utils.data, against torch.utils.data where the order is fixed."""

import threading

import numpy as np
import pytest
import rondo
import torch
from rondo.utils import data

pytestmark = pytest.mark.usefixtures("one_device")


def plain(batch):
    if isinstance(batch, dict):
        return {key: plain(value) for key, value in batch.items()}
    return (
        [plain(field) for field in batch]
        if isinstance(batch, list | tuple)
        else getattr(batch, "tolist", lambda: batch)()
    )


def rows(T):
    return T.utils.data.TensorDataset(T.arange(20.0).view(10, 2), T.arange(10))


def records(T):
    return [
        {"x": np.full(2, i, np.float32), "pair": (i, i / 2), "name": f"#{i}", "t": T.tensor([i])}
        for i in range(7)
    ]


def subset(T):
    return T.utils.data.Subset(T.utils.data.Subset(rows(T), [9, 3, 5, 1, -2]), range(1, 5))


def overridden(T):
    class Doubled(T.utils.data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    return Doubled(T.arange(5))


def joined(T):
    return rows(T) + subset(T)


@pytest.mark.parametrize("dataset", [rows, records, subset, overridden, joined])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 2, "sampler": [3, 0, 1]},
        {"batch_sampler": [[1], [2, 0]]},
        {"batch_size": 4, "collate_fn": len},
    ],
)
def test_batches_are_pytorchs(dataset, options):
    theirs = torch.utils.data.DataLoader(dataset(torch), **options)
    for workers in (0, 2):
        ours = data.DataLoader(dataset(rondo), num_workers=workers, **options)
        assert (len(ours), plain(list(ours))) == (len(theirs), plain(list(theirs)))


def test_the_generators_state_decides_each_epochs_order():
    def epochs(**options):
        loader = data.DataLoader(rows(rondo), batch_size=4, shuffle=True, **options)
        return [[label for _, labels in loader for label in labels.tolist()] for _ in range(2)]

    rondo.manual_seed(1)
    first, second = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(10))
    rondo.manual_seed(1)
    assert epochs(num_workers=2) == epochs(generator=rondo.Generator().manual_seed(1)) == [first, second]


def test_random_splits_and_samplers():
    rondo.manual_seed(0)
    for lengths in ([0.35, 0.35, 0.3], [7, 0, 3]):
        parts = data.random_split(rows(rondo), lengths)
        assert list(map(len, parts)) == list(map(len, torch.utils.data.random_split(rows(torch), lengths)))
        assert sorted(i for part in parts for i in part.indices) == list(range(10))
    assert sorted(data.SubsetRandomSampler([7, 2, 4])) == [2, 4, 7]
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    counts = np.bincount(list(data.WeightedRandomSampler(rondo.tensor([1.0, 0, 3]), 4000)))
    assert counts[1] == 0 and abs(counts[0] - 1000) < 120


class Shards(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(7) if worker is None else range(self.first, 7, worker.num_workers))


def test_each_worker_streams_its_own_copy():
    def choose_shard(number):
        data.get_worker_info().dataset.first = number

    assert plain(list(data.DataLoader(Shards(), 3))) == [[0, 1, 2], [3, 4, 5], [6]]
    loader = data.DataLoader(Shards(), 3, num_workers=2, worker_init_fn=choose_shard)
    assert plain(list(loader)) == [[0, 2, 4], [1, 3, 5], [6]]


def test_a_workers_error_reaches_the_loop_and_ends_the_workers():
    with pytest.raises(IndexError, match="index 10"):
        list(data.DataLoader(rows(rondo), sampler=[0, 10, 1], num_workers=2))
    for thread in threading.enumerate():
        if thread.name.startswith("DataLoader"):
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    "build",
    [
        lambda: data.TensorDataset(rondo.zeros(2), rondo.zeros(3)),
        lambda: data.DataLoader(rows(rondo), batch_size=0),
        lambda: data.DataLoader(rows(rondo), shuffle=True, sampler=[0]),
        lambda: data.DataLoader(Shards(), shuffle=True),
        lambda: data.random_split(rows(rondo), [4, 4]),
        lambda: data.default_collate([(1, 2), (1,)]),
    ],
)
def test_contradictions_raise(build):
    with pytest.raises(ValueError):
        build()
