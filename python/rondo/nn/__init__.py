"""Layers, and their operations."""

from rondo.nn import functional as functional
