"""Trades memory for computing an intermediate twice."""

from rondo._autograd import checkpoint

__all__ = ["checkpoint"]
