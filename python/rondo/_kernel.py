"""A user's own Slang kernels, and variants of operations for some devices."""

import atexit
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rondo._C import dtype
from rondo._C import kernel as _kernel
from rondo._tensor import Tensor

__all__ = ["Kernel", "Variant", "kernel", "register_variant"]

Function = Callable[..., Any]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _unlisted(tensors: Sequence[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _described(outputs: Any) -> list[tuple[Sequence[int], dtype]]:
    return [(shape, kind) for shape, kind in (outputs if isinstance(outputs, list) else [outputs])]


class Kernel:
    """What `kernel` returns. Call it with tensors and numbers; an expression's may be given by name."""

    def __init__(self, name: str, compiled: _kernel.Kernel) -> None:
        self.name = name
        self.inputs = tuple(compiled.inputs)
        self._compiled = compiled
        _kernels.add(self)

    def __call__(self, /, *arguments: Tensor | float, **named: Tensor | float) -> Any:
        rest = self.inputs[len(arguments) :]
        if set(rest) != set(named):
            expected = f"({', '.join(self.inputs)})" if self.inputs else "arguments by position"
            raise TypeError(
                f"{self.name} takes {expected}, but was given {len(arguments)} and {sorted(named)}"
            )
        return _unlisted(self._compiled.call([*arguments, *(named[name] for name in rest)]))


def kernel(
    source: str,
    *,
    name: str = "kernel",
    reference: Function | None = None,
    gradient: Function | None = None,
    inputs: Sequence[str] = (),
    outputs: Function | None = None,
    workgroups: Function | None = None,
    threads: int | None = None,
) -> Kernel:
    """Makes an operation of a Slang expression, or of Slang source that defines `run`.

    reference(*inputs) is the same computation from other operations, for the CPU and for a default gradient.
    gradient(output_gradient, *inputs) gives each input's gradient, or None for zero.
    inputs names an expression's variables in the order of the arguments; by default, that of appearance.
    outputs(*inputs) gives (shape, dtype), or a list of those; by default, the first input's.
    workgroups(*inputs) counts workgroups of `threads` (128); by default, there is a thread for each element.
    """
    compiled = _kernel.Kernel(
        source,
        name,
        inputs,
        None if reference is None else lambda given: _listed(reference(*given)),
        None if gradient is None else lambda seeds, given: _listed(gradient(_unlisted(seeds), *given)),
        None if outputs is None else lambda given: _described(outputs(*given)),
        None if workgroups is None else lambda given: workgroups(*given),
        threads or 0,
    )
    return Kernel(name, compiled)


class Variant:
    """What `register_variant` returns. As a context manager, it removes the variant at the end."""

    def remove(self) -> None:
        _variants.pop(self, None)

    def __enter__(self) -> "Variant":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_variant(operation: str | Kernel, where: str, function: Function) -> Variant:
    """Makes function(*inputs) compute an operation on some devices. It may return None to decline.

    `where` is a back end ("cuda"), a device's id ("vulkan:1"), one of its features ("compute capability 9.0")
    or part of its name ("Radeon").
    """

    def call(given: Sequence[Tensor]) -> list[Tensor]:
        results = function(*given)
        return [] if results is None else _listed(results)

    variant = Variant()
    name = operation if isinstance(operation, str) else operation.name
    _variants[variant] = _kernel.Variant(name, where, call)
    return variant


_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()
_variants: dict[Variant, _kernel.Variant] = {}


@atexit.register
def _release_functions() -> None:
    """They refer to their modules, and the garbage collector cannot see that through C++."""
    _variants.clear()
    for made in list(_kernels):
        del made._compiled
