"""The class Tensor."""

from __future__ import annotations

from rondo import _C, _conversion


class Tensor(_C.TensorBase):
    __hash__ = object.__hash__
    numpy = _conversion.to_numpy


_C.set_tensor_class(Tensor)
