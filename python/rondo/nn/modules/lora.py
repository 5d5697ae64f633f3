"""Low-rank adaptation, with PEFT's formula, initialisation and keys."""

from __future__ import annotations

from collections.abc import Sequence

import rondo
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn import init
from rondo.nn.modules._building import chance, positive
from rondo.nn.modules.container import ModuleDict, ParameterDict
from rondo.nn.modules.linear import Embedding, Linear
from rondo.nn.modules.module import Module


class LoRALinear(Module):
    """base(x) + alpha / r * B(A(dropout(x))). It freezes the base layer, and begins equal to it."""

    _shown = ("r", "alpha", "dropout")

    def __init__(self, base_layer: Linear, r: int = 8, alpha: float = 16, dropout: float = 0.0) -> None:
        super().__init__()
        self.r, self.alpha, self.dropout = positive("r", r), alpha, chance(dropout)
        self.in_features, self.out_features = base_layer.in_features, base_layer.out_features
        self.base_layer = base_layer.requires_grad_(False)
        device = base_layer.weight.device
        self.lora_A = ModuleDict({"default": Linear(self.in_features, r, False, device)})
        self.lora_B = ModuleDict({"default": Linear(r, self.out_features, False, device)})
        init.zeros_(self.lora_B["default"].weight)

    @property
    def weight(self) -> Tensor:
        """With the adapter merged in. Attention reads this of its output layer, and so is adapted too."""
        a, b = self.lora_A["default"].weight, self.lora_B["default"].weight
        return F.lora_merge(self.base_layer.weight, a, b, self.alpha)

    @property
    def bias(self) -> Tensor | None:
        return self.base_layer.bias

    def forward(self, input: Tensor) -> Tensor:
        down, up = self.lora_A["default"], self.lora_B["default"]
        base = self.base_layer(input)
        change = up(down(F.dropout(input.to(down.weight.dtype), self.dropout, self.training)))
        output: Tensor = (base + change * (self.alpha / self.r)).to(base.dtype)
        return output


class LoRAEmbedding(Module):
    """The table stands for weight + alpha / r * (B A)^T. It freezes the base layer, and begins equal to it."""

    _shown = ("r", "alpha")

    def __init__(self, base_layer: Embedding, r: int = 8, alpha: float = 16) -> None:
        super().__init__()
        self.r, self.alpha = positive("r", r), alpha
        self.base_layer = base_layer.requires_grad_(False)
        (count, width), device = base_layer.weight.shape, base_layer.weight.device
        self.lora_embedding_A = ParameterDict({"default": rondo.zeros(r, count, device=device)})
        self.lora_embedding_B = ParameterDict({"default": rondo.randn(width, r, device=device)})

    def forward(self, input: Tensor) -> Tensor:
        base = self.base_layer(input)
        rows = F.embedding(input, self.lora_embedding_A["default"].t(), self.base_layer.padding_idx)
        change = F.linear(rows, self.lora_embedding_B["default"])
        output: Tensor = (base + change * (self.alpha / self.r)).to(base.dtype)
        return output


def add_lora(
    model: Module, target_modules: Sequence[str], r: int = 8, alpha: float = 16, dropout: float = 0.0
) -> None:
    """Freezes the model, and adapts each Linear or Embedding whose dotted name ends with one of the targets."""
    chosen = {}
    for target in [target_modules] if isinstance(target_modules, str) else target_modules:
        found = {name: module for name, module in model.named_modules() if f".{name}".endswith(f".{target}")}
        if not found or not all(isinstance(module, Linear | Embedding) for module in found.values()):
            raise ValueError(
                f"add_lora: {target!r} must name Linear or Embedding layers, but names {list(found)}"
            )
        chosen.update(found)
    positive("r", r)
    chance(dropout)
    model.requires_grad_(False)
    for name, module in chosen.items():
        adapted: Module
        if isinstance(module, Linear):
            adapted = LoRALinear(module, r, alpha, dropout)
        else:
            assert isinstance(module, Embedding)
            adapted = LoRAEmbedding(module, r, alpha)
        model.set_submodule(name, adapted.train(module.training))
