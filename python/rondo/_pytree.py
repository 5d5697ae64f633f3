"""The tensors within nested tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from rondo._C import TensorBase

if TYPE_CHECKING:
    from rondo._tensor import Tensor

# None for a tensor, (type, value) for another leaf, or (type, keys, children). It is hashable if the leaves are.
Structure: TypeAlias = tuple[Any, ...] | None


def flatten(tree: Any) -> tuple[list[Tensor], Structure]:
    tensors: list[Tensor] = []
    return tensors, _flatten(tree, tensors)


def _flatten(tree: Any, tensors: list[Any]) -> Structure:
    if isinstance(tree, TensorBase):
        tensors.append(tree)
        return None
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        keys, children = None, tree
    elif kind is dict or kind is OrderedDict:
        keys, children = tuple(tree), tree.values()
    elif dataclasses.is_dataclass(kind):
        keys = tuple(field.name for field in dataclasses.fields(tree))
        children = [getattr(tree, key) for key in keys]
    else:
        return kind, tree
    return kind, keys, tuple([_flatten(child, tensors) for child in children])


def unflatten(structure: Structure, tensors: Iterable[Tensor]) -> Any:
    return _unflatten(structure, iter(tensors))


def _unflatten(structure: Structure, tensors: Iterator[Tensor]) -> Any:
    if structure is None:
        return next(tensors)
    if len(structure) == 2:
        return structure[1]
    kind, keys, structures = structure
    children = [_unflatten(child, tensors) for child in structures]
    if keys is None:
        return kind(children) if kind is tuple or kind is list else kind._make(children)
    if kind is dict or kind is OrderedDict:
        return kind(zip(keys, children, strict=True))
    instance = object.__new__(kind)  # Its __post_init__ has already run on the original.
    for key, child in zip(keys, children, strict=True):
        object.__setattr__(instance, key, child)
    return instance
