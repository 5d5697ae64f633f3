"""Modules that hold other modules, or parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Self

from rondo._tensor import Tensor
from rondo.nn.modules.module import Module
from rondo.nn.parameter import Parameter


class _Container(Module):
    _registry = "_modules"

    @property
    def _members(self) -> dict[str, Any]:
        members: dict[str, Any] = vars(self)[self._registry]
        return members

    def __len__(self) -> int:
        return len(self._members)


class _List(_Container, MutableSequence[Any]):
    """Members of one kind, named by their places."""

    def _add(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _refill(self, items: list[Any]) -> None:
        members = self._members
        before = dict(members)
        members.clear()
        try:
            self.extend(items)
        except TypeError:
            members.clear()
            members.update(before)
            raise

    def _of(self, named: dict[str, Any]) -> Self:
        part = type(self)()
        part.extend(named.values())
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._of(dict(list(self._members.items())[index]))
        return list(self._members.values())[index]

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            raise TypeError(f"a slice of a {type(self).__name__} cannot be assigned")
        self._add(list(self._members)[index], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._refill(items)

    def insert(self, index: int, item: Any) -> None:
        items = list(self)
        items.insert(index, item)
        self._refill(items)

    def append(self, item: Any) -> Self:  # type: ignore[override]
        place = len(self)
        while str(place) in self._members:  # A slice of a Sequential keeps its names.
            place += 1
        self._add(str(place), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:  # type: ignore[override]
        for item in list(items):
            self.append(item)
        return self

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._of({str(i): item for i, item in enumerate([*self, *other])})


class ModuleList(_List):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class Sequential(_List):
    """Modules, or one dict of named ones. Each is given the result of the one before."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], dict):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _of(self, named: dict[str, Any]) -> Any:
        return Sequential(named)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


def _as_parameter(item: Any) -> Any:
    return Parameter(item) if isinstance(item, Tensor) and not isinstance(item, Parameter) else item


class ParameterList(_List):
    _registry = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _add(self, name: str, item: Any) -> None:
        self.register_parameter(name, _as_parameter(item))


class _Dict(_Container, MutableMapping[str, Any]):
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __delitem__(self, name: str) -> None:
        del self._members[name]


class ModuleDict(_Dict):
    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)


class ParameterDict(_Dict):
    _registry = "_parameters"

    def __init__(self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __setitem__(self, name: str, value: Tensor) -> None:
        self.register_parameter(name, _as_parameter(value))


class Residual(Module):
    """x + module(x)."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output: Tensor = input + self.module(input, *args, **kwargs)
        return output
