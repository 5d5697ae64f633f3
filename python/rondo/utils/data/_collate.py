"""From samples to tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rondo._creation import as_tensor
from rondo._shapes import stack
from rondo._tensor import Tensor


def _like(sample: Any, fields: list[Any]) -> Any:
    return sample._make(fields) if hasattr(sample, "_make") else fields


def default_convert(data: Any) -> Any:
    """One sample, with its arrays as tensors."""
    if isinstance(data, np.ndarray | np.number | np.bool_):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return {key: default_convert(value) for key, value in data.items()}
    if isinstance(data, tuple | list):
        return _like(data, [default_convert(field) for field in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks each field of the samples. Host data is stacked there, and goes to the device in one copy."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, int | float | np.generic):
        return as_tensor(np.array(batch))
    if hasattr(first, "__array__"):
        return as_tensor(np.stack([np.asarray(sample) for sample in batch]))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(f"default_collate: cannot make a batch of {type(first).__name__}; pass a collate_fn")
    if any(len(sample) != len(first) for sample in batch):
        raise ValueError(f"default_collate: the samples' lengths differ: {sorted(set(map(len, batch)))}")
    return _like(first, [default_collate(field) for field in zip(*batch, strict=True)])
