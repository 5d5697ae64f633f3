"""What a training step needs beyond right values: types under autocast, state on replay, and lean plans."""

import math

import numpy as np
import pytest
import rondo
import rondo.nn.functional as F
import torch

from .harness import assert_close

pytestmark = pytest.mark.usefixtures("one_device")


def with_gradient(function, *constants):
    @rondo.compile
    def step(x):
        x = x.detach().requires_grad_()
        y = function(x, *constants)
        return y.detach(), rondo.autograd.grad(y, x, y.detach())[0]

    return step


def test_cross_entropy_stores_nothing_as_large_as_its_logits():
    rows, classes = 512, 50257
    step = with_gradient(F.cross_entropy, rondo.zeros(rows, dtype=rondo.int64))
    step.prepare(rondo.empty(rows, classes, dtype=rondo.bfloat16))
    assert step.scratch_bytes() < rows * 1024
    assert "scatter" not in step.describe()
    assert step.dispatches() <= 4


@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (7, 1, 3)], ids=str)
def test_max_poolings_gradient_needs_no_scatter(window):
    step = with_gradient(F.max_pool2d, *window)
    step.prepare(rondo.empty(16, 32, 28, 28))
    assert "scatter" not in step.describe()
    assert step.scratch_bytes() <= 2 * 16 * 32 * 28 * 28 * 4


def test_batch_norm_stores_only_its_statistics():
    step = with_gradient(lambda x: F.batch_norm(x, None, None, training=True))
    step.prepare(rondo.empty(16, 32, 28, 28))
    assert step.scratch_bytes() < 16 * 32 * 28 * 28
    assert step.dispatches() <= 6


def test_addition_linear_never_stores_every_difference():
    step = with_gradient(lambda x: F.addition_linear(x, x + 1))
    step.prepare(rondo.empty(128, 128))
    assert step.scratch_bytes() < 128**3


def test_running_statistics_advance_on_each_replay():
    ours, theirs = (rondo.zeros(3), rondo.ones(3)), (torch.zeros(3).double(), torch.ones(3).double())
    step = rondo.compile(lambda x: F.batch_norm(x, *ours, training=True))
    for batch in np.random.default_rng(0).normal(2, 3, (3, 4, 3, 40)).astype(np.float32):
        step(rondo.tensor(batch))
        torch.nn.functional.batch_norm(torch.tensor(batch).double(), *theirs, training=True)
    for statistic, expected in zip(ours, theirs, strict=True):
        assert_close(statistic, expected)


def test_losses_and_norms_compute_in_float32_under_autocast():
    # Each sum is beyond float16.
    x, classes = rondo.tensor([[-4e4, 4e4]] * 4, dtype=rondo.float16), rondo.zeros(4, dtype=rondo.int64)
    with rondo.autocast("cuda", rondo.float16):
        results = {
            8e4: F.cross_entropy(x, classes),
            16e4: F.nll_loss(x, classes, reduction="sum"),
            64e8: F.mse_loss(x, -x),
            32e4: F.l1_loss(x, 0 * x, reduction="sum"),
            1.0: F.layer_norm(x, 2)[0, 1],
            -1.0: F.group_norm(x, 1)[0, 0],
        }
        normed = F.batch_norm(x.T, None, None, training=True)
    for expected, result in results.items():
        assert result.dtype == rondo.float32
        assert_close(result, expected)
    assert normed.dtype == rondo.float16
    assert normed.tolist() == [[-1] * 4, [1] * 4]


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("outside", [-1, 3])
def test_a_class_out_of_range_gives_nan(loss, outside):
    logits = rondo.zeros(2, 3, requires_grad=True)
    losses = loss(logits, rondo.tensor([0, outside]), reduction="none")
    losses.sum().backward()
    assert losses.isnan().tolist() == [False, True]
    assert logits.grad.isnan().tolist() == [[False] * 3, [True] * 3]
    assert math.isnan(loss(logits, rondo.tensor([0, outside]), rondo.ones(3)).item())


def test_an_id_out_of_range_is_marked():
    ids = rondo.tensor([-1, 1, 2])
    assert_close(F.embedding(ids, rondo.ones(2, 2)), [[np.nan] * 2, [1, 1], [np.nan] * 2])
    assert F.one_hot(ids, 2).tolist() == [[-1, -1], [0, 1], [-1, -1]]


def test_the_tails_of_activations_keep_their_digits():
    x = np.array([-1e-7, -1e-3, -15, -40], np.float32).astype(np.float64)
    tails = [
        (F.softplus, np.log1p(np.exp(x))),
        (F.elu, np.expm1(x)),
        (lambda y: -F.logsigmoid(-y), np.log1p(np.exp(x))),
        (lambda y: F.squareplus(100 * y), 2 / (np.sqrt(1e4 * x * x + 4) - 100 * x)),
    ]
    for function, expected in tails:
        assert_close(function(rondo.tensor(x)) / rondo.tensor(expected), np.ones(4))


def test_an_activation_in_place_has_its_gradient():
    x = rondo.tensor([-1.0, 2], requires_grad=True)
    y = 3 * x
    assert F.leaky_relu(y, 0.5, inplace=True) is y
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([-1.5, 6], [1.5, 3])


def test_a_long_hidden_markov_chain_keeps_its_digits():
    # Where every transition is as likely, each step's posterior follows from its own observation.
    emission = np.random.default_rng(0).normal(-30, 1, (200, 2)).astype(np.float32).astype(np.float64)
    even = rondo.full((2, 2), math.log(0.5))
    states, _, log_likelihood = F.hmm_expected_counts(even[0], even, rondo.tensor(emission))
    assert_close(states, np.exp(emission) / np.exp(emission).sum(1, keepdims=True))
    assert_close(log_likelihood, np.log(np.exp(emission).mean(1)).sum())
