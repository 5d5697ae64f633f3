"""Linear layers, quantisation, normalisation, embedding and dropout."""

from __future__ import annotations

from rondo._C import Error
from rondo._C import functional as _core
from rondo._C.functional import QuantizedMatrix
from rondo._tensor import Tensor
from rondo._typing import Sizes, sizes
from rondo.nn.functional._arguments import choice, refuse, result

__all__ = [
    "QuantizedMatrix",
    "addition_linear",
    "batch_norm",
    "cosine_similarity",
    "dropout",
    "dropout1d",
    "dropout2d",
    "embedding",
    "fake_quantize_int8",
    "fake_quantize_ternary",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "linear",
    "lora_embedding",
    "lora_linear",
    "lora_merge",
    "masked_pool",
    "normalize",
    "one_hot",
    "pairwise_distance",
    "quantize_int8",
    "quantized_linear",
    "rms_norm",
    "whiten",
]

_FLOAT32_EPSILON = 2.0**-23


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _core.linear(input, weight, bias)


def addition_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y[o] = bias[o] - sum over i of |weight[o, i] - x[i]|."""
    return _core.addition_linear(input, weight, bias)


def lora_linear(
    input: Tensor, weight: Tensor, a: Tensor, b: Tensor, alpha: float, bias: Tensor | None = None
) -> Tensor:
    """linear with weight + (alpha / rank) b a, for a [rank, in] and b [out, rank], which is never formed."""
    return _core.lora_linear(input, weight, a, b, alpha, bias)


def lora_merge(weight: Tensor, a: Tensor, b: Tensor, alpha: float) -> Tensor:
    """weight + (alpha / rank) b a."""
    return _core.lora_merge(weight, a, b, alpha)


def lora_embedding(input: Tensor, weight: Tensor, a: Tensor, b: Tensor, alpha: float) -> Tensor:
    """embedding with weight + (alpha / rank) (b a)^T, for a [rank, count] and b [width, rank]."""
    return _core.lora_embedding(input, weight, a, b, alpha)


def quantized_linear(input: Tensor, weight: QuantizedMatrix, bias: Tensor | None = None) -> Tensor:
    """As linear. A tuned kernel may round the input to int8 first."""
    return _core.quantized_linear(input, weight, bias)


def quantize_int8(input: Tensor, group_size: int = 32, stochastic: bool = False) -> tuple[Tensor, Tensor]:
    """int8 codes, and a scale for each group along the last axis: its largest magnitude / 127."""
    return _core.quantize_int8(input, group_size, stochastic)


def fake_quantize_int8(input: Tensor, group_size: int = 32, stochastic: bool = False) -> Tensor:
    """The codes of quantize_int8 times their scales. Gradients pass straight through."""
    return _core.fake_quantize_int8(input, group_size, stochastic)


def fake_quantize_ternary(weight: Tensor) -> Tensor:
    """The nearest of -1, 0 and 1 times the mean magnitude. Gradients pass straight through."""
    return _core.fake_quantize_ternary(weight)


def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _core.layer_norm(input, sizes(normalized_shape), weight, bias, eps)


def rms_norm(
    input: Tensor, normalized_shape: Sizes, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    return _core.rms_norm(input, sizes(normalized_shape), weight, _FLOAT32_EPSILON if eps is None else eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    return _core.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _core.group_norm(input, num_groups, weight, bias, eps)


def instance_norm(
    input: Tensor,
    running_mean: None = None,
    running_var: None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    refuse(
        "instance_norm",
        running_mean=running_mean is not None or running_var is not None or not use_input_stats,
    )
    if input.ndim < 3:
        raise Error(f"instance_norm: expected [batch, channels, ...], got {list(input.shape)}")
    return _core.group_norm(input, input.size(1), weight, bias, eps)


def whiten(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each feature of [..., features], as batch_norm does each channel."""
    return _core.whiten(input, running_mean, running_var, training, momentum, eps)


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    refuse("normalize", out=out is not None)
    return _core.normalize(input, p, dim, eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    return _core.cosine_similarity(x1, x2, dim, eps)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """An id outside the table gives a row of NaN."""
    refuse(
        "embedding",
        max_norm=max_norm is not None,
        norm_type=norm_type != 2,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
    )
    return _core.embedding(input, weight, padding_idx)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """An id outside the classes gives a row of -1. Without num_classes, this reads the largest id."""
    return _core.one_hot(tensor, int(tensor.amax().item()) + 1 if num_classes == -1 else num_classes)


def masked_pool(input: Tensor, mask: Tensor, mode: str = "mean") -> Tensor:
    """The mean, sum or max of [..., tokens, width] over the tokens where mask [..., tokens] is not zero."""
    return _core.masked_pool(input, mask, choice("masked_pool", "mode", _core.Pooling, mode))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return result(input, _core.dropout(input, p, training), inplace and training)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return result(input, _core.dropout1d(input, p, training), inplace and training)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return result(input, _core.dropout2d(input, p, training), inplace and training)
