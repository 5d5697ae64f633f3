"""Parameter groups and state, for the built-in optimisers and for those written in Python."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, TypeAlias

from rondo import _C
from rondo._autograd import enable_grad
from rondo._C import optim as _optim
from rondo._serialization import adopt
from rondo._tensor import Tensor

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Mapping[str, Any]]

# Those that a group may keep on the device. "betas" is two.
_NUMBERS = (
    *("lr", "betas", "eps", "momentum", "dampening", "weight_decay", "initial_lr"),
    *("beta_hyper", "lr_min", "lr_max", "hyper_sum_sq", "fisher_momentum"),
)
_FLAGS = ("nesterov", "amsgrad", "maximize", "decoupled_weight_decay", "automatic")


def _split(name: str, value: Any) -> dict[str, Any]:
    if name != "betas":
        return {name: value}
    if len(value) != 2:
        raise ValueError(f"betas is {value}, but must be a pair")
    return {"beta1": value[0], "beta2": value[1]}


class ParamGroup(MutableMapping[str, Any]):
    """A dict whose hyperparameters live on the device, so that programs see a change at once.

    In a compiled function they read as tensors, and only tensors can be assigned to them.
    """

    def __init__(self, native: _optim.Optimizer, index: int, plain: dict[str, Any]) -> None:
        self._native, self._index, self._plain = native, index, plain

    def _is_native(self, name: str) -> bool:
        return name in _NUMBERS + _FLAGS and self._native.contains(
            self._index, "beta1" if name == "betas" else name
        )

    def __getitem__(self, name: str) -> Any:
        if not self._is_native(name):
            return self._plain[name]
        if name == "betas":
            return self._native.get(self._index, "beta1"), self._native.get(self._index, "beta2")
        return self._native.get(self._index, name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "params":
            raise TypeError("a group's parameters cannot be replaced; use add_param_group")
        if self._is_native(name) or name == "initial_lr":
            for part, number in _split(name, value).items():
                self._native.set(self._index, part, number)
        else:
            self._plain[name] = value

    def __delitem__(self, name: str) -> None:
        if name == "params" or self._is_native(name):
            raise TypeError(f"a group cannot do without {name!r}")
        del self._plain[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._plain
        yield from filter(self._is_native, _NUMBERS + _FLAGS)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _State(dict[Any, Any]):
    def __missing__(self, parameter: Tensor) -> dict[str, Any]:
        if _C.is_tracing():
            raise _C.Error(
                "the optimiser makes its state inside a compiled function, where every replay would make it "
                "again; take one step without compiling first"
            )
        self[parameter] = fresh = dict[str, Any]()
        return fresh


class Optimizer:
    """Derive from this, and write `step` with tensor operations, as in PyTorch. Schedules work with it."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self._state = _State()
        self._native = self._make_native()
        self.param_groups: list[ParamGroup] = []
        self._sizes: list[int] = []
        if isinstance(params, Tensor | Mapping):
            raise TypeError(
                f"params must be an iterable of tensors or of dicts, got one {type(params).__name__}"
            )
        listed: list[Any] = self._ordered(params)
        if not listed:
            raise ValueError("the optimiser got no parameters")
        for group in listed if isinstance(listed[0], Mapping) else [{"params": listed}]:
            self.add_param_group(group)

    def _make_native(self) -> _optim.Optimizer:
        """The C++ optimiser, which holds the hyperparameters that `_native_names` lists."""
        self._native_names = ["lr"] if isinstance(self.defaults.get("lr"), int | float) else []
        return _optim.foreign(self._native_names)

    @staticmethod
    def _ordered(params: Iterable[Any]) -> list[Any]:
        if isinstance(params, set | frozenset):
            raise TypeError("parameters need an order, which a set lacks")
        return [params] if isinstance(params, Tensor) else list(params)

    @property
    def state(self) -> Mapping[Any, Any]:
        """What the optimiser remembers, by parameter."""
        return self._state

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        plain = {**self.defaults, **param_group}
        params = self._ordered(plain["params"])
        if params and all(isinstance(item, tuple) for item in params):
            plain["param_names"] = [name for name, _ in params]
            params = [parameter for _, parameter in params]
        for parameter in params:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimiser takes tensors, but got {type(parameter).__name__}")
        plain["params"] = params
        numbers: dict[str, Any] = {}
        for name in self._native_names:
            numbers |= _split(name, plain.pop(name))
        initial_lr = plain.pop("initial_lr", None)
        self._native.add_param_group(
            params, {name: _as_number(name, value) for name, value in numbers.items()}
        )
        self.param_groups.append(ParamGroup(self._native, len(self.param_groups), plain))
        self._sizes.append(len(params))
        if initial_lr is not None:
            self.param_groups[-1]["initial_lr"] = initial_lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._native.zero_grad(bool(set_to_none))

    def step(self, closure: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def _params(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """In PyTorch's layout. The tensors in it are the optimiser's own, not copies."""
        index = {parameter: i for i, parameter in enumerate(self._params())}
        return {
            "state": {index[parameter]: dict(memory) for parameter, memory in self.state.items()},
            "param_groups": [
                {**group, "params": [index[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved = adopt(state_dict)
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved["param_groups"]]
        if sizes != saved_sizes:
            raise ValueError(
                f"the optimiser has groups of {sizes} parameters, but the state has {saved_sizes}"
            )
        self._load_state(saved)
        for group, saved_group in zip(self.param_groups, saved["param_groups"], strict=True):
            group.update({name: value for name, value in saved_group.items() if name != "params"})

    def _load_state(self, saved: Mapping[str, Any]) -> None:
        indices = [index for group in saved["param_groups"] for index in group["params"]]
        for parameter, index in zip(self._params(), indices, strict=True):
            old = self._state.pop(parameter, {})
            for name, value in saved["state"].get(index, {}).items():
                if not isinstance(value, Tensor):
                    value = copy.deepcopy(value)
                elif isinstance(old.get(name), Tensor) and old[name].shape == value.shape:
                    value = old[name].copy_(value.to(old[name].device))
                else:
                    value = value.to(parameter.device).clone()
                self._state[parameter][name] = value

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for i, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {i}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _as_number(name: str, value: Any) -> float:
    if isinstance(value, Tensor):
        raise TypeError(
            f"{name} must be a number; a compiled step sees `group[{name!r}] = x` without a tensor"
        )
    return float(value)


class _KnownState(dict[Tensor, Mapping[str, Any]]):
    def __missing__(self, parameter: Tensor) -> Mapping[str, Any]:
        """One that has taken no step remembers nothing."""
        return MappingProxyType({})


class BuiltInOptimizer(Optimizer):
    """One whose arithmetic and state are in C++."""

    @property
    def state(self) -> Mapping[Any, Any]:
        params = self._params()
        saved = self._native.state_dict()["state"]
        return MappingProxyType(_KnownState({params[i]: MappingProxyType(own) for i, own in saved.items()}))

    def step(self, closure: Callable[[], Any] | Tensor | None = None) -> Any:
        """Updates each parameter that has a `grad`, after calling the closure, whose result it returns.

        Given a loss in its place, it differentiates that, and neither reads nor changes any `grad`.
        """
        if [len(group._plain["params"]) for group in self.param_groups] != self._sizes:
            raise ValueError(
                "the optimiser's lists of groups and parameters cannot be edited; use add_param_group"
            )
        if closure is None or isinstance(closure, Tensor):
            self._native.step(closure)
            return closure
        with enable_grad():
            loss = closure()
        self._native.step(None)
        return loss

    def _load_state(self, saved: Mapping[str, Any]) -> None:
        known = ("params", *_NUMBERS, *_FLAGS)
        groups = [{name: group[name] for name in known if name in group} for group in saved["param_groups"]]
        self._native.load_state_dict({"state": saved["state"], "param_groups": groups})
