"""SGD, Adam and AdamW.

Every step is fused, takes all parameters together and can be compiled, so it already is what `fused`, `foreach`
and `capturable` ask for. The groups keep them, for a state that goes back to PyTorch.
"""

from __future__ import annotations

from rondo._C import optim as _optim
from rondo.optim.optimizer import BuiltInOptimizer, Params


def _refuse_differentiable(differentiable: bool) -> None:
    if differentiable:
        raise NotImplementedError("an optimiser's step cannot be differentiable")


class SGD(BuiltInOptimizer):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        _refuse_differentiable(differentiable)
        numbers = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        flags = {"nesterov": nesterov, "maximize": maximize}
        self._native_names = [*numbers, *flags]
        super().__init__(
            params, {**numbers, **flags, "foreach": foreach, "differentiable": False, "fused": fused}
        )

    def _make_native(self) -> _optim.Optimizer:
        return _optim.sgd()


class Adam(BuiltInOptimizer):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        _refuse_differentiable(differentiable)
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"amsgrad": amsgrad, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        hints = {"foreach": foreach, "capturable": capturable, "differentiable": False, "fused": fused}
        self._native_names = [*numbers, *flags]
        super().__init__(params, {**numbers, **flags, **hints})

    def _make_native(self) -> _optim.Optimizer:
        return _optim.adam(bool(self.defaults["decoupled_weight_decay"]))


class AdamW(Adam):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )
