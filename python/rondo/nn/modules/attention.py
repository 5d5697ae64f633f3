"""Multi-head attention, and rotary positions."""

from __future__ import annotations

from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo.nn import functional as F
from rondo.nn import init
from rondo.nn.modules._building import DTypeLike, blank, chance, positive
from rondo.nn.modules.linear import Linear
from rondo.nn.modules.module import Module


class MultiheadAttention(Module):
    """With `need_weights=False`, the fused kernel does the work."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        if positive("embed_dim", embed_dim) % positive("num_heads", num_heads):
            raise ValueError(f"{num_heads} heads do not divide a width of {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = chance(dropout), add_zero_attn, batch_first
        packed = self.kdim == self.vdim == embed_dim
        for name, shape, present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            self.register_parameter(name, blank(shape, device, dtype) if present else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        return F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            training=self.training,
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            use_separate_proj_weight=self.in_proj_weight is None,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
        )


class RoPE(Module):
    """Rotates x [..., tokens, dim], whose first token is at `offset`. It keeps no table, so any length works.

    Pair i is elements i and i + dim / 2, or 2i and 2i + 1 if `interleaved`. `max_seq_len` bounds the tokens.
    """

    _shown = ("dim", "base", "interleaved", "scaling")

    def __init__(
        self,
        dim: int,
        max_seq_len: int | None = None,
        *,
        base: float = 10000.0,
        interleaved: bool = False,
        scaling: float = 1.0,
    ) -> None:
        super().__init__()
        if positive("dim", dim) % 2:
            raise ValueError(f"RoPE: dim is {dim}, but must be even")
        self.dim, self.max_seq_len = dim, max_seq_len
        self.base, self.interleaved, self.scaling = base, interleaved, scaling

    def forward(self, x: Tensor, offset: int | Tensor = 0) -> Tensor:
        if x.dim() < 2 or x.shape[-1] != self.dim:
            raise ValueError(f"RoPE: expected [..., tokens, {self.dim}], got {list(x.shape)}")
        if self.max_seq_len is not None and x.shape[-2] > self.max_seq_len:
            raise ValueError(f"RoPE: there are {x.shape[-2]} tokens, but max_seq_len is {self.max_seq_len}")
        return F.rotary_embedding(
            x, offset, interleaved=self.interleaved, base=self.base, scaling=self.scaling
        )
