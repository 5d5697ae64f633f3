"""A mixture of experts."""

from __future__ import annotations

from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn.modules._building import DTypeLike, blank, fan_uniform_, positive
from rondo.nn.modules.linear import Linear
from rondo.nn.modules.module import Module


class MixtureOfExperts(Module):
    """x + the sum of p[e] * linear(x, experts[e]), where each token's p comes from a linear router.

    p is a softmax over all experts, or over the `top_k` best. Gumbel noise is added only in training.
    """

    _shown = ("width", "num_experts", "top_k")

    def __init__(
        self,
        width: int,
        num_experts: int,
        top_k: int = 0,
        *,
        temperature: float = 1.0,
        gumbel: bool = False,
        hard: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        if not 0 <= top_k <= positive("num_experts", num_experts):
            raise ValueError(f"top_k is {top_k}, but there are {num_experts} experts")
        self.width, self.num_experts, self.top_k = width, num_experts, top_k
        self.temperature, self.gumbel, self.hard = temperature, gumbel, hard
        self.experts = blank((num_experts, width, width), device, dtype)
        self.router = Linear(width, num_experts, False, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fan_uniform_(self.experts, self.width)

    def forward(self, input: Tensor) -> Tensor:
        noisy = self.gumbel and self.training
        routing = F.route(
            self.router(input), top_k=self.top_k, temperature=self.temperature, gumbel=noisy, hard=self.hard
        )
        return F.mixture_of_experts(input, routing, self.experts)
