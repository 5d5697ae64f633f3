"""Losses."""

from math import inf

import numpy as np
import torch.nn.functional as F

from .harness import booleans, integers, normal, op, ties, uniform, values

REDUCTIONS = ("mean", "sum", "none")


def reduced(losses, reduction):
    return losses if reduction == "none" else getattr(losses, reduction)()


def class_weights(count):
    return uniform(count, low=0.2, high=2).constant()


def probabilities(*shape):
    return uniform(*shape, low=0.1).map(lambda x: x / x.sum(1, keepdims=True))


def signs(*shape):
    return booleans(*shape).map(lambda x: np.where(x, 1, -1))


def policy_gradient_loss(logits, actions, advantages, **options):
    losses = F.cross_entropy(logits, actions, reduction="none", **options) * advantages
    return losses.sum() / (actions != options.get("ignore_index", -100)).sum()


def contrastive_loss(anchor, positive, negatives, margin=0.2, reduction="mean"):
    hardest = F.cosine_similarity(anchor.unsqueeze(1), negatives, dim=-1).amax(-1)
    return reduced(F.relu(margin - F.cosine_similarity(anchor, positive) + hardest), reduction)


def distillation_loss(student, teacher, target, temperature=2.0, alpha=0.5):
    given, wanted = F.log_softmax(student / temperature, 1), F.softmax(teacher / temperature, 1)
    soft = F.kl_div(given, wanted, reduction="batchmean")
    return (1 - alpha) * F.cross_entropy(student, target) + alpha * temperature**2 * soft


def sampled_bce_loss(hidden, weight, target, negatives, reduction="mean", offset=0):
    scores = hidden @ weight.T + offset
    against = F.softplus(scores.gather(1, negatives.expand(len(hidden), -1))).sum(1)
    return reduced(F.softplus(-scores.gather(1, target[:, None])[:, 0]) + against, reduction)


def nce_loss(hidden, weight, bias, target, negatives, noise):
    offset = (0 if bias is None else bias) - (negatives.shape[-1] * noise).log()
    return sampled_bce_loss(hidden, weight, target, negatives, offset=offset)


HUGE_LOGITS = values([[1e4, 1e4 - 1, -1e4], [0, -inf, 1], [1e30, 1e30, 0], [-200, 0, 200]], "huge")

CASES = [
    op("cross_entropy", normal(37, 10, std=2), integers(37, high=10), quick=True),
    op("cross_entropy", normal(3, 50257), integers(3, high=50257), reduction="none"),
    op("cross_entropy", normal(2, 70001), integers(2, high=70001), half=False, twice=False),
    op("cross_entropy", normal(5), integers(high=5)),
    op("cross_entropy", normal(4, 1), integers(4, high=1)),
    op("cross_entropy", normal(2, 5, 3, 4), integers(2, 3, 4, high=5), ignore_index=1, reduction="none"),
    op("cross_entropy", normal(3, 4), values([-100, 2, -100]), label_smoothing=0.1),
    op("cross_entropy", normal(2, 4), values([-100, -100], "all_ignored"), twice=False),
    op("cross_entropy", normal(0, 4), integers(0, high=4), reduction="sum"),
    op("cross_entropy", normal(0, 4), integers(0, high=4), twice=False),
    op("cross_entropy", HUGE_LOGITS, values([1, 0, 0, 0]), reduction="none", extreme=True),
    op("cross_entropy", normal(6, 5), probabilities(6, 5)),
    op("cross_entropy", normal(3, 5, 2), probabilities(3, 5, 2), class_weights(5), label_smoothing=0.2),
    op("nll_loss", normal(2, 5, 3), integers(2, 3, high=5)),
    op("nll_loss", normal(5), integers(high=5)),
    op("nll_loss", HUGE_LOGITS, values([1, 0, 0, -100]), reduction="none", extreme=True),
    op("policy_gradient_loss", normal(9, 4), integers(9, high=4), normal(9), oracle=policy_gradient_loss),
    op(
        "policy_gradient_loss",
        normal(9, 4),
        integers(9, high=4),
        normal(9),
        ignore_index=0,
        label_smoothing=0.1,
        oracle=policy_gradient_loss,
    ),
    op("mse_loss", normal(0), normal(0), reduction="sum"),
    op("l1_loss", ties(20), ties(20)),
    op("smooth_l1_loss", ties(20), ties(20), beta=0.0, twice=False),
    op("huber_loss", values([1e30, -1e30, 0.5]), values([0.0, 0, 0]), "none", extreme=True),
    op(
        "binary_cross_entropy",
        values([0.0, 1, 0, 1, 1e-30]),
        values([0.0, 1, 1, 0, 1]).constant(),
        reduction="none",
        extreme=True,
    ),
    op(
        "binary_cross_entropy_with_logits",
        values([-1e30, 1e30, 100, -100, 0]),
        values([1, 1, 0, 0, 0.3]).constant(),
        reduction="none",
        extreme=True,
    ),
    op("kl_div", normal(2, 3), values([[0.0, 0.5, 0.5], [1, 0, 0]]).constant(), reduction="batchmean"),
    op("kl_div", normal(4, 5), normal(5), reduction="sum", log_target=True),
    op("cosine_embedding_loss", normal(5), normal(5), values(-1), -0.9),
    op("contrastive_loss", normal(7, 5), normal(7, 5), normal(3, 5), 0.5, "none", oracle=contrastive_loss),
    op("contrastive_loss", normal(7, 5), normal(7, 5), normal(7, 3, 5), oracle=contrastive_loss),
    op(
        "distillation_loss",
        normal(6, 9),
        normal(6, 9),
        integers(6, high=9),
        3.0,
        0.7,
        oracle=distillation_loss,
    ),
    op(
        "distillation_loss",
        normal(1, 3),
        values([[0, -inf, 1]]).constant(),
        values([2]),
        oracle=distillation_loss,
    ),
    op(
        "sampled_bce_loss",
        normal(6, 5),
        normal(11, 5),
        integers(6, high=11),
        integers(6, 4, high=11),
        oracle=sampled_bce_loss,
    ),
    op(
        "sampled_bce_loss",
        normal(6, 5),
        normal(11, 5),
        integers(6, high=11),
        integers(4, high=11),
        "none",
        oracle=sampled_bce_loss,
    ),
    op(
        "nce_loss",
        normal(6, 5),
        normal(11, 5),
        normal(11),
        integers(6, high=11),
        integers(6, 4, high=11),
        uniform(11, low=0.02, high=0.2).constant(),
        oracle=nce_loss,
    ),
    op(
        "nce_loss",
        normal(6, 5),
        normal(11, 5),
        None,
        integers(6, high=11),
        integers(3, high=11),
        uniform(11, low=0.02, high=0.2).constant(),
        oracle=nce_loss,
    ),
]

for how in REDUCTIONS:
    CASES += [
        op(
            "cross_entropy",
            normal(13, 5),
            integers(13, high=5),
            class_weights(5),
            ignore_index=2,
            label_smoothing=0.3,
            reduction=how,
            quick=how == "mean",
        ),
        op("nll_loss", normal(13, 5), integers(13, high=5), class_weights(5), ignore_index=2, reduction=how),
        op("mse_loss", normal(3, 7), normal(3, 7), reduction=how),
        op("l1_loss", normal(3, 7), normal(3, 7), reduction=how),
        op("smooth_l1_loss", normal(3, 7), normal(3, 7), reduction=how, beta=0.7),
        op("huber_loss", normal(3, 7), normal(3, 7), how, 1.5),
        op(
            "binary_cross_entropy",
            uniform(3, 7, low=0.02, high=0.98),
            uniform(3, 7),
            class_weights(7),
            reduction=how,
            twice=False,
        ),
        op(
            "binary_cross_entropy_with_logits",
            normal(3, 7, std=3),
            uniform(3, 7),
            class_weights(7),
            reduction=how,
            pos_weight=class_weights(7),
        ),
        op("kl_div", normal(3, 7), probabilities(3, 7), reduction=how.replace("mean", "batchmean")),
        op("cosine_embedding_loss", normal(9, 5), normal(9, 5), signs(9), 0.1, reduction=how),
    ]
