"""Checkpoints, as safetensors."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeAlias

import numpy as np

import rondo
from rondo._C import ops
from rondo._C import serialize as _serialize
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor

__all__ = ["get_rng_state", "load", "save", "set_rng_state"]


File: TypeAlias = str | os.PathLike[str] | IO[bytes]


@contextlib.contextmanager
def _stand_in(op: str, file: IO[bytes]) -> Iterator[str]:
    """A temporary path in place of a file object, since the extension maps and renames files."""
    if isinstance(file, io.TextIOBase) or not hasattr(file, "write" if op == "save" else "read"):
        raise TypeError(f"{op}: expected a path, or a file that is open in binary mode, got {file!r}")
    with tempfile.TemporaryDirectory(prefix="rondo-") as folder:
        yield os.path.join(folder, "checkpoint")


def save(obj: object, f: File) -> None:
    """Writes tensors and plain values, in any nest of dicts, lists and tuples.

    If the process dies or the disk fills, a path still holds what it held before.
    """
    if isinstance(obj, rondo.nn.Module):
        raise TypeError(f"save: a file holds no code, so save the {type(obj).__name__}'s state_dict()")
    if isinstance(f, str | os.PathLike):
        _serialize.save(obj, os.fspath(f))
        return
    with _stand_in("save", f) as path:
        _serialize.save(obj, path)
        with open(path, "rb") as copy:
            shutil.copyfileobj(copy, f)


def load(f: File, map_location: DeviceLike = None, *, weights_only: bool = True) -> Any:
    """Reads what `save` wrote, or any other safetensors file as a dict of tensors.

    A file object is read from its position to its end. A file holds no code, so it loads the same whatever
    `weights_only` allows.
    """
    if isinstance(f, str | os.PathLike):
        return _load(os.fspath(f), map_location)
    with _stand_in("load", f) as path:
        with open(path, "wb") as copy:
            shutil.copyfileobj(f, copy)
        if os.path.getsize(path) == 0:
            raise rondo.Error("load: the file object has nothing left to read; after `save`, call seek(0)")
        try:
            return _load(path, map_location)
        except rondo.Error as error:
            raise rondo.Error(str(error).replace(path, "the file object")) from None


def _load(path: str, device: DeviceLike) -> Any:
    with open(path, "rb") as file:  # Scripts catch FileNotFoundError to start afresh.
        start = file.read(8)
    # Safetensors begin with a length of 64 bits, whose high half is zero.
    if start.startswith(b"PK\3\4") and any(start[4:]):
        raise rondo.Error(
            f"{path} is a zip archive, as PyTorch's checkpoints are, and Rondo reads no pickles; "
            "read it with PyTorch's `load`, and give the result to `load_state_dict`"
        )
    return _serialize.load(path, device)


def get_rng_state(device: DeviceLike = None) -> Tensor:
    """All that decides the device's next random numbers: dropout's masks, and a DataLoader's order."""
    return ops.get_rng_state(rondo.get_default_device() if device is None else device)


def set_rng_state(new_state: Tensor, device: DeviceLike = None) -> None:
    device = rondo.get_default_device() if device is None else device
    ops.set_rng_state(new_state.to(device), device)


def adopt(value: Any) -> Any:
    """The same nest, with each array of NumPy or PyTorch as a tensor."""
    if isinstance(value, Mapping):
        return {key: adopt(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [adopt(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if hasattr(value, "__array__") and not isinstance(value, Tensor | np.generic):
        return rondo.tensor(value)
    return value
