"""Losses. They have the type of their input, or are float32 under autocast."""

from __future__ import annotations

import warnings

from rondo._C import functional as _core
from rondo._tensor import Tensor
from rondo.nn.functional._arguments import choice, refuse

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "contrastive_loss",
    "cosine_embedding_loss",
    "cross_entropy",
    "distillation_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nce_loss",
    "nll_loss",
    "policy_gradient_loss",
    "sampled_bce_loss",
    "smooth_l1_loss",
]


def _reduction(
    op: str, reduction: str, size_average: None = None, reduce: None = None
) -> _core.LossReduction:
    if size_average is not None or reduce is not None:
        raise NotImplementedError(f"{op}: size_average and reduce are not supported; give reduction")
    return choice(op, "reduction", _core.LossReduction, reduction)


def _check_regression(op: str, input: Tensor, target: Tensor, weight: None = None) -> None:
    refuse(op, weight=weight is not None)
    if input.shape != target.shape:
        warnings.warn(
            f"{op}: the input {list(input.shape)} and the target {list(target.shape)} are broadcast, which is seldom meant",
            stacklevel=3,
        )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """A class that is neither in range nor ignored gives a loss and a gradient of NaN."""
    how = _reduction("cross_entropy", reduction, size_average, reduce)
    return _core.cross_entropy(input, target, weight, ignore_index, how, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    """A class that is neither in range nor ignored gives a loss and a gradient of NaN."""
    how = _reduction("nll_loss", reduction, size_average, reduce)
    return _core.nll_loss(input, target, weight, ignore_index, how, 0.0)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: None = None,
) -> Tensor:
    loss = _core.mse_loss(input, target, _reduction("mse_loss", reduction, size_average, reduce))
    _check_regression("mse_loss", input, target, weight)
    return loss


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: None = None,
) -> Tensor:
    loss = _core.l1_loss(input, target, _reduction("l1_loss", reduction, size_average, reduce))
    _check_regression("l1_loss", input, target, weight)
    return loss


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    loss = _core.smooth_l1_loss(
        input, target, _reduction("smooth_l1_loss", reduction, size_average, reduce), beta
    )
    _check_regression("smooth_l1_loss", input, target)
    return loss


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: None = None
) -> Tensor:
    loss = _core.huber_loss(input, target, _reduction("huber_loss", reduction), delta)
    _check_regression("huber_loss", input, target, weight)
    return loss


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    """An input outside [0, 1] gives NaN."""
    how = _reduction("binary_cross_entropy", reduction, size_average, reduce)
    return _core.binary_cross_entropy(input, target, weight, how)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    how = _reduction("binary_cross_entropy_with_logits", reduction, size_average, reduce)
    return _core.binary_cross_entropy_with_logits(input, target, weight, how, pos_weight)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    return _core.kl_div(input, target, _reduction("kl_div", reduction, size_average, reduce), log_target)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    how = _reduction("cosine_embedding_loss", reduction, size_average, reduce)
    return _core.cosine_embedding_loss(input1, input2, target, margin, how)


def policy_gradient_loss(
    logits: Tensor,
    actions: Tensor,
    advantages: Tensor,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Each row's cross-entropy times its advantage."""
    how = _reduction("policy_gradient_loss", reduction)
    return _core.policy_gradient_loss(logits, actions, advantages, ignore_index, how, label_smoothing)


def contrastive_loss(
    anchor: Tensor, positive: Tensor, negatives: Tensor, margin: float = 0.2, reduction: str = "mean"
) -> Tensor:
    """relu(margin - cos(anchor, positive) + the largest cos(anchor, negative)).

    The negatives are [batch, count, width], or [count, width] for the whole batch.
    """
    return _core.contrastive_loss(
        anchor, positive, negatives, margin, _reduction("contrastive_loss", reduction)
    )


def distillation_loss(
    student: Tensor,
    teacher: Tensor,
    target: Tensor,
    temperature: float = 2.0,
    alpha: float = 0.5,
    reduction: str = "mean",
) -> Tensor:
    """(1 - alpha) cross-entropy + alpha T^2 KL(teacher || student) at temperature T, of logits [batch, classes]."""
    how = _reduction("distillation_loss", reduction)
    return _core.distillation_loss(student, teacher, target, temperature, alpha, how)


def sampled_bce_loss(
    hidden: Tensor, weight: Tensor, target: Tensor, negatives: Tensor, reduction: str = "mean"
) -> Tensor:
    """softplus(-s[target]) + the sum of softplus(s[negative]), where s[c] = hidden . weight[c].

    The negatives are [batch, k], or [k] for the whole batch.
    """
    return _core.sampled_bce_loss(
        hidden, weight, target, negatives, _reduction("sampled_bce_loss", reduction)
    )


def nce_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    negatives: Tensor,
    noise: Tensor,
    reduction: str = "mean",
) -> Tensor:
    """sampled_bce_loss, with bias[c] - log(k noise[c]) added to s[c]."""
    return _core.nce_loss(hidden, weight, bias, target, negatives, noise, _reduction("nce_loss", reduction))
