"""The class Module."""

from __future__ import annotations

import itertools
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, Self, TypeAlias, TypeVar

import rondo
from rondo import _C
from rondo._autograd import no_grad
from rondo._C import modules as _modules
from rondo._conversion import DeviceLike
from rondo._serialization import adopt
from rondo._tensor import Tensor
from rondo.nn.parameter import Buffer, Parameter

_Hooks: TypeAlias = dict[int, tuple[Callable[..., Any], bool]]  # With whether each takes keywords.

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_hook_ids = itertools.count(1)

_P = ParamSpec("_P")
_R = TypeVar("_R", covariant=True)


class _Forward(Protocol[_P, _R]):
    def forward(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...


class _Mode(_modules.Mode):
    """A compiled function has a plan for each value of this that it meets."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Mode, (self.get(),)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return (
                f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
            )
        return "<All keys matched successfully>"


class RemovableHandle:
    def __init__(self, module: Module, hooks: _Hooks, key: int) -> None:
        self._module, self._hooks, self.id = module, hooks, key

    def remove(self) -> None:
        self._hooks.pop(self.id, None)
        self._module._note_hooks()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Module:
    """A tree of named parameters, buffers and modules. Assigning one to an attribute registers it."""

    # The attributes that `repr` shows.
    _shown: tuple[str, ...] = ()

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: _Hooks
    _forward_hooks: _Hooks
    _training: _Mode
    _hooked: _Mode

    def __init__(self) -> None:
        vars(self).update(
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
            _forward_pre_hooks={},
            _forward_hooks={},
            _training=_Mode(1),
            _hooked=_Mode(0),
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        if not self._hooked.get():
            return self.forward(*args, **kwargs)
        for hook, with_kwargs in list(self._forward_pre_hooks.values()):
            changed = hook(self, args, kwargs) if with_kwargs else hook(self, args)
            if changed is not None and with_kwargs:
                args, kwargs = changed
            elif changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook, with_kwargs in list(self._forward_hooks.values()):
            changed = hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
            output = output if changed is None else changed
        return output

    if TYPE_CHECKING:  # A call has the signature of the subclass's forward.

        def __call__(self: _Forward[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    else:
        __call__ = _call

    # Members.

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for registry in _REGISTRIES:
            if name in own.get(registry, ()):
                return own[registry][name]
        hint = "" if "_modules" in own else "; its __init__ must call super().__init__() first"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        held_in = next((registry for registry in _REGISTRIES if name in own.get(registry, ())), None)
        if isinstance(value, Parameter) or (held_in == "_parameters"):
            self._register("_parameters", name, value, Parameter)
        elif isinstance(value, Module) or held_in == "_modules":
            self._register("_modules", name, value, Module)
        elif isinstance(value, Buffer) or held_in == "_buffers":
            self._register("_buffers", name, value, Tensor)
            if isinstance(value, Buffer):
                self._set_persistent(name, value.persistent)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for registry in _REGISTRIES:
            if name in self.__dict__.get(registry, ()):
                del self.__dict__[registry][name]
                self._non_persistent_buffers_set.discard(name)
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = [*self._parameters, *self._buffers, *self._modules]
        return sorted({*super().__dir__(), *(name for name in members if name.isidentifier())})

    def _register(self, registry: str, name: str, value: object, kind: type) -> None:
        own = self.__dict__
        if registry not in own:
            raise AttributeError(
                f"{type(self).__name__}.__init__ must call super().__init__() before it sets {name!r}"
            )
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, but got {type(value).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member cannot be named {name!r}: a name is not empty, and has no dot")
        held = own[registry].get(name)
        if isinstance(held, Tensor) and held is not value and _C.is_tracing():
            raise _C.Error(
                f"{type(self).__name__}.{name} is replaced inside a compiled function, whose replays would keep "
                f"reading the old tensor; write self.{name}.copy_(...)"
            )
        own.pop(name, None)
        for other in _REGISTRIES:
            if other != registry:
                own[other].pop(name, None)
        own[registry][name] = value

    def _register_new(self, registry: str, name: str, value: object, kind: type) -> None:
        if hasattr(self, name) and name not in self.__dict__.get(registry, ()):
            raise KeyError(f"the module already has an attribute {name!r}")
        self._register(registry, name, value, kind)

    def _set_persistent(self, name: str, persistent: bool) -> None:
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register_new("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register_new("_buffers", name, tensor, Tensor)
        self._set_persistent(name, persistent)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register_new("_modules", name, module, Module)

    register_module = add_module

    def _lookup(self, target: str, kind: type) -> Any:
        found: Any = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        if not isinstance(found, kind):
            raise AttributeError(f"{target!r} is not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Any:
        return self._lookup(target, Module)

    def set_submodule(self, target: str, module: Module) -> None:
        parent, _, name = target.rpartition(".")
        self.get_submodule(parent)._register("_modules", name, module, Module)

    def get_parameter(self, target: str) -> Parameter:
        found: Parameter = self._lookup(target, Parameter)
        return found

    def get_buffer(self, target: str) -> Tensor:
        found: Tensor = self._lookup(target, Tensor)
        return found

    # Walking the tree. Whatever is shared is listed once, unless `remove_duplicate` is false.

    def named_modules(
        self, memo: set[int] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        memo = set() if memo is None else memo
        if id(self) in memo:
            return
        if remove_duplicate:
            memo.add(id(self))
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def _named(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in (
            self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        ):
            for name, tensor in vars(module)[registry].items():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named("_buffers", prefix, recurse, remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on each module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes.

    @property
    def training(self) -> bool:
        return bool(self._training.get())

    @training.setter
    def training(self, mode: bool) -> None:
        self._training.set(int(mode))

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach().zero_()

    # Hooks. A compiled function is traced again when they change, and runs their Python only then.

    def _note_hooks(self) -> None:
        keys = (*self._forward_pre_hooks, *self._forward_hooks)
        self._hooked.set(hash(keys) | 1 if keys else 0)

    def _add_hook(
        self, hooks: _Hooks, hook: Callable[..., Any], prepend: bool, with_kwargs: bool
    ) -> RemovableHandle:
        key = next(_hook_ids)
        earlier = list(hooks)
        hooks[key] = hook, with_kwargs
        for other in earlier if prepend else ():
            hooks[other] = hooks.pop(other)
        self._note_hooks()
        return RemovableHandle(self, hooks, key)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return other arguments."""
        return self._add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args, output)` may return another output."""
        return self._add_hook(self._forward_hooks, hook, prepend, with_kwargs)

    # State.

    def _own_state(self, prefix: str) -> Iterator[tuple[str, Module, str, Tensor]]:
        """The key, the module, the name in that module and the tensor."""
        for method in ("get_extra_state", "_save_to_state_dict", "_load_from_state_dict"):
            if hasattr(type(self), method):
                raise NotImplementedError(
                    f"{type(self).__name__} has {method}, but a state holds only parameters and buffers"
                )
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield prefix + name, self, name, tensor
        for name, child in self._modules.items():
            if child is not None:
                yield from child._own_state(f"{prefix}{name}.")

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by name. They are the module's own, not copies."""
        return OrderedDict(
            (key, tensor if keep_vars else tensor.detach()) for key, _, _, tensor in self._own_state(prefix)
        )

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies tensors or arrays into the existing storage, so programs and optimisers see the values.

        A state that does not fit changes nothing. With `assign`, the module takes the tensors themselves.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        own = dict.fromkeys(key for key, *_ in self._own_state(""))
        unmatched = IncompatibleKeys(
            [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
        )
        problems = [
            f"{kind} keys: {', '.join(map(repr, keys))}"
            for kind, keys in zip(("missing", "unexpected"), unmatched, strict=True)
            if strict and keys
        ]
        matched = []
        for key, module, name, target in self._own_state(""):
            if key not in state_dict:
                continue
            value = adopt(state_dict[key])
            if not isinstance(value, Tensor):
                problems.append(f"{key!r} is a {type(value).__name__}, not a tensor")
            elif value.shape != target.shape:
                problems.append(
                    f"size mismatch: {key!r} is {list(value.shape)} in the state, but {list(target.shape)} in the module"
                )
            matched.append((module, name, target, value))
        if problems:
            raise _C.Error(
                "\n  ".join([f"load_state_dict: the state does not fit {type(self).__name__}:", *problems])
            )

        with no_grad():
            for module, name, target, value in matched:
                if not assign:
                    target.copy_(value.to(target.device))
                elif isinstance(target, Parameter):
                    setattr(module, name, Parameter(value, target.requires_grad))
                else:
                    setattr(module, name, value)
        return unmatched

    def extra_repr(self) -> str:
        def shown(name: str) -> object:
            value = getattr(self, name)
            return value is not None if name in self._parameters else value

        return ", ".join(f"{name}={shown(name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        if len(lines) <= 1 and not self._modules:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"

    # Moving. These come last, since their names hide Python's own.

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Takes what `Tensor.to` takes; only floats change type. Call it before the first step."""
        asked = [value for value in (*args, *kwargs.values()) if isinstance(value, _C.dtype | Tensor)]
        for value in asked:
            if not value.is_floating_point if isinstance(value, _C.dtype) else not value.is_floating_point():
                raise TypeError(
                    f"to: a module can take only a float type, but got {getattr(value, 'dtype', value)}"
                )
        for tensor in (*self.parameters(), *self.buffers()):
            moved = tensor.detach().to(*args, **kwargs)
            if asked and not tensor.is_floating_point():
                moved = tensor.detach().to(moved.device)
            if moved.dtype != tensor.dtype or moved.device != tensor.device:
                tensor.data = moved
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        return self.to(rondo.float16)

    def bfloat16(self) -> Self:
        return self.to(rondo.bfloat16)

    def float(self) -> Self:
        return self.to(rondo.float32)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
