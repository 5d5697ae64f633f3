"""Schedules of the learning rate. Stepped inside a compiled function, a built-in one advances with each replay."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rondo import _C
from rondo._C import optim as _optim
from rondo._serialization import adopt
from rondo._tensor import Tensor
from rondo.optim.optimizer import Optimizer


def _listed(values: float | Sequence[float]) -> list[float]:
    return list(values) if isinstance(values, Sequence) else [values]


def _choice(name: str, value: str, no: str, yes: str) -> bool:
    if value not in (no, yes):
        raise ValueError(f"{name} is {value!r}, but must be {no!r} or {yes!r}")
    return value == yes


class LRScheduler:
    """Derive from this and write `get_lr`, as in PyTorch. Step such a schedule outside compiled functions."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        if last_epoch == -1:
            for group in optimizer.param_groups:
                group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def step(self, epoch: Any = None) -> None:
        if _C.is_tracing():
            raise _C.Error(
                f"{type(self).__name__} computes in Python, which a replay does not run; step it outside the "
                "compiled function"
            )
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._last_lr = list(self.get_lr())
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update(state_dict)


_LRScheduler = LRScheduler


class _FixedArguments:
    """C++ has taken what it was constructed with, so a later change would do nothing."""

    def __setattr__(self, name: str, value: Any) -> None:
        built_in = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        if name != "optimizer" and name in inspect.signature(built_in).parameters:
            raise AttributeError(f"{built_in.__name__}'s {name} cannot change; make a new schedule")
        super().__setattr__(name, value)


class _BuiltIn(_FixedArguments, LRScheduler):
    """Its state is its progress, and not what it was constructed with."""

    def __init__(self, optimizer: Optimizer, native: _optim.Schedule) -> None:
        if type(self).get_lr is not LRScheduler.get_lr:
            raise TypeError(
                f"{type(self).__name__} overrides get_lr, so it must derive from LRScheduler alone"
            )
        self.optimizer = optimizer
        self._native = native

    @property
    def last_epoch(self) -> int:  # type: ignore[override]
        return self._native.last_epoch()

    @property
    def base_lrs(self) -> list[float]:  # type: ignore[override]
        return self._native.base_lrs()

    def step(self, epoch: float | None = None) -> None:
        self._native.step(epoch)

    def get_last_lr(self) -> list[float]:
        return self._native.get_last_lr()

    def state_dict(self) -> dict[str, Any]:
        return self._native.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._native.load_state_dict(adopt(state_dict))


class StepLR(_BuiltIn):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, _optim.step_lr(optimizer._native, step_size, gamma, last_epoch))


class MultiStepLR(_BuiltIn):
    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(
            optimizer, _optim.multi_step_lr(optimizer._native, list(milestones), gamma, last_epoch)
        )


class ExponentialLR(_BuiltIn):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, _optim.exponential_lr(optimizer._native, gamma, last_epoch))


class ConstantLR(_BuiltIn):
    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, _optim.constant_lr(optimizer._native, factor, total_iters, last_epoch))


class LinearLR(_BuiltIn):
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        native = _optim.linear_lr(optimizer._native, start_factor, end_factor, total_iters, last_epoch)
        super().__init__(optimizer, native)


class CosineAnnealingLR(_BuiltIn):
    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        super().__init__(optimizer, _optim.cosine_lr(optimizer._native, T_max, eta_min, last_epoch))


class CosineAnnealingWarmRestarts(_BuiltIn):
    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, _optim.warm_restarts(optimizer._native, T_0, T_mult, eta_min, last_epoch))


class OneCycleLR(_BuiltIn):
    """A step past the end raises. A replay cannot, and stays at the end."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        vars(self)["total_steps"] = total_steps
        native = _optim.one_cycle_lr(
            optimizer._native,
            _listed(max_lr),
            total_steps,
            pct_start,
            _choice("anneal_strategy", anneal_strategy, "cos", "linear"),
            cycle_momentum,
            _listed(base_momentum),
            _listed(max_momentum),
            div_factor,
            final_div_factor,
            three_phase,
            last_epoch,
        )
        super().__init__(optimizer, native)


class LambdaLR(_BuiltIn):
    """The initial rate times a function of the epoch.

    In a compiled function the epoch is a tensor, so `lambda t: 0.95**t` works there, and `min(t, 9)` does not.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[Any], Any] | Sequence[Callable[[Any], Any]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        functions = list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * count
        if len(functions) != count:
            raise ValueError(f"LambdaLR: there are {len(functions)} functions for {count} groups")

        def factor(epoch: int | Tensor, group: int) -> float | Tensor:
            try:
                value = functions[group](epoch)
            except (_C.Error, TypeError) as error:
                if not isinstance(epoch, Tensor):
                    raise
                raise _C.Error(
                    "LambdaLR: the function needs the epoch as a number, which a replay does not have; step the "
                    "schedule outside the compiled function, or write the function with tensor operations"
                ) from error
            return value if isinstance(value, Tensor) else float(value)

        self.lr_lambdas = functions
        self._factor = factor  # C++ calls it, but does not own it.
        super().__init__(optimizer, _optim.lambda_lr(optimizer._native, factor, last_epoch))


class SequentialLR(_BuiltIn):
    """Each schedule after the first begins at its milestone, from its own epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._schedulers = list(schedulers)
        parts = []
        for scheduler in self._schedulers:
            if not isinstance(scheduler, _BuiltIn):
                raise TypeError(f"SequentialLR cannot hold a {type(scheduler).__name__}; try a LambdaLR")
            parts.append(scheduler._native)
        super().__init__(optimizer, _optim.sequential_lr(optimizer._native, parts, milestones, last_epoch))


class ReduceLROnPlateau(_FixedArguments, LRScheduler):
    """Lowers the rate once a metric has not improved for more than `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.optimizer = optimizer
        maximize = _choice("mode", mode, "min", "max")
        relative = _choice("threshold_mode", threshold_mode, "abs", "rel")
        self._native = _optim.plateau(
            optimizer._native, maximize, factor, patience, threshold, relative, cooldown, _listed(min_lr), eps
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("best", "last_epoch", "num_bad_epochs", "cooldown_counter"):
            return self.state_dict()[name]
        raise AttributeError(f"'ReduceLROnPlateau' object has no attribute {name!r}")

    def step(self, metrics: float | Tensor) -> None:  # type: ignore[override]
        self._native.step(metrics)

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return self._native.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._native.load_state_dict(state_dict)
