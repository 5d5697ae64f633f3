"""Fused attention."""

from rondo._C import attention as _attention
from rondo._C import dtype
from rondo._tensor import Tensor

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    bias: Tensor | None = None,
    window: int | None = None,
    query_offset: int = 0,
) -> Tensor:
    """softmax(scale * query @ key.mT + bias) @ value, over inputs [..., heads, tokens, width].

    A boolean `attn_mask` is true where a query may see a key, and a float one is added to the scores. `bias` is
    added too, so that a learned bias and a padding mask need not be joined in a tensor as large as the scores.

    Key j is at position j, and query i at `query_offset + i`. With `is_causal` a query sees no later position, and
    with `window` only those less than that far from its own. A query that sees no key gives zeros.
    """
    if attn_mask is not None and attn_mask.dtype is not dtype.bool:
        if not attn_mask.is_floating_point():
            raise TypeError(
                f"scaled_dot_product_attention: attn_mask must be bool or float, got {attn_mask.dtype}"
            )
        bias = attn_mask if bias is None else attn_mask + bias
        attn_mask = None
    return _attention.attend(
        query, key, value, attn_mask, bias, dropout_p, is_causal, window, query_offset, scale, enable_gqa
    )
