"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import rondo
from rondo._tensor import Tensor


class Parameter(Tensor):
    """A trainable tensor. It shares the storage of `data`, and none of its history."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        super().__init__(rondo.empty(0) if data is None else data.detach())
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class Buffer(Tensor):
    """State that is not trained. Unless it is `persistent`, `state_dict` leaves it out."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        super().__init__(rondo.empty(0) if data is None else data.detach())
        self.persistent = persistent
