"""From PyTorch's arguments to those of the extension."""

from __future__ import annotations

from enum import Enum
from typing import TypeVar

from rondo._tensor import Tensor

Choice = TypeVar("Choice", bound=Enum)


def choice(op: str, what: str, choices: type[Choice], name: str) -> Choice:
    try:
        return choices[name]
    except KeyError:
        names = ", ".join(choices.__members__)
        raise ValueError(f"{op}: {what} is {name!r}, but must be one of {names}") from None


def refuse(op: str, **given: bool) -> None:
    """Raises for the first of these arguments that the caller gave."""
    for what, was_given in given.items():
        if was_given:
            raise NotImplementedError(f"{op}: {what} is not supported")


def result(input: Tensor, output: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return output
    input.copy_(output)
    return input
