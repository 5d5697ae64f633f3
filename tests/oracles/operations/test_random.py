"""Operations that draw random numbers. Each mean must lie within five standard errors."""

import numpy as np
import pytest
import rondo
import rondo.nn.functional as F

from .harness import assert_close

COUNT = 20_000


@pytest.fixture(autouse=True)
def seeded(one_device):
    rondo.manual_seed(0)


def assert_shares(hits, expected):
    """`hits` holds zeros and ones, with the draws along its first axis."""
    expected = np.asarray(expected)
    assert np.all(
        np.abs(np.mean(hits, axis=0) - expected) <= 5 * np.sqrt(expected * (1 - expected) / len(hits))
    )


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_keeps_its_share_and_the_gradient_has_the_same_mask(p):
    x = rondo.ones(COUNT, requires_grad=True)
    y = F.dropout(x, p)
    kept = y.detach().numpy() != 0
    y.sum().backward()
    assert_shares(kept, 1 - p)
    assert_shares(kept[0::2] & kept[1::2], (1 - p) ** 2)
    assert_close(y.detach(), kept / (1 - p))
    assert_close(x.grad, kept / (1 - p))


def test_dropout_at_its_limits():
    x = rondo.ones(9)
    assert F.dropout(x, 0.0).tolist() == F.dropout(x, 0.9, training=False).tolist() == [1] * 9
    assert F.dropout(x, 1.0).tolist() == [0] * 9
    assert F.dropout(x, 1.0, inplace=True) is x
    assert x.tolist() == [0] * 9


def test_dropout_is_fresh_on_each_replay_and_repeats_with_the_seed(device):
    @rondo.compile
    def step(x):
        x = x.detach().requires_grad_()
        y = F.dropout(x)
        return y.detach(), rondo.autograd.grad(y.sum(), x)[0]

    def masks():
        rondo.manual_seed(3)
        return np.array([[y.numpy() for y in step(rondo.ones(256))] for _ in range(3)])

    first = masks()
    np.testing.assert_array_equal(first[:, 0], first[:, 1])
    assert len(np.unique(first[:, 0], axis=0)) == 3
    np.testing.assert_array_equal(masks(), first)


@pytest.mark.parametrize(("dropout", "shape"), [(F.dropout1d, (40, 50, 6)), (F.dropout2d, (40, 50, 2, 3))])
def test_whole_channels_are_dropped(dropout, shape):
    channels = dropout(rondo.ones(shape), 0.25).numpy().reshape(2000, 6)
    assert np.all(channels == channels[:, :1])
    assert_shares(channels[:, 0] == 0, 0.25)


def test_attention_drops_weights_and_returns_those_that_it_used():
    q, v = rondo.zeros(500, 2), rondo.randn(8, 3)
    output, weights = F.attention_with_weights(q, q[:8], v, dropout_p=0.25)
    assert_shares(weights.numpy().ravel() == 0, 0.25)
    assert_close(output, weights.numpy().astype(np.float64) @ v.numpy())


def test_a_recurrent_stack_drops_between_layers_and_only_in_training():
    x, weights = rondo.ones(1, 4000, 1), [rondo.ones(1, 1)] * 4
    output, last = F.rnn_relu(x, None, weights, False, 2, dropout=0.5)
    assert_shares(output.numpy().ravel() == 0, 0.5)
    assert_close(last[0], np.ones((4000, 1)))
    assert_close(F.rnn_relu(x, None, weights, False, 2, dropout=0.5, train=False)[0], np.ones((1, 4000, 1)))


CHANCES = np.array([0.1, 0, 0.6, 0.3])


@pytest.mark.parametrize(
    "choose",
    [
        lambda logits: F.one_hot(F.decode_sample(logits * 2, temperature=2), 4),
        lambda logits: F.gumbel_softmax(logits, tau=0.3, hard=True),
        lambda logits: F.route(logits, gumbel=True, hard=True),
        lambda logits: F.route(logits, top_k=1, gumbel=True),
    ],
    ids=["decode_sample", "gumbel_softmax", "hard_route", "top_route"],
)
def test_choices_follow_the_softmax(choose):
    choices = choose(rondo.tensor(CHANCES).log().expand(COUNT, 4)).numpy()
    assert np.all(np.sort(choices) == [0, 0, 0, 1])
    assert_shares(choices, CHANCES)


def test_a_hard_gumbel_softmax_has_the_gradient_of_the_soft_one():
    logits, weights = rondo.randn(5, 4, requires_grad=True), rondo.randn(5, 4)
    rondo.manual_seed(1)
    soft = F.gumbel_softmax(logits, 0.5).detach().numpy().astype(np.float64)
    rondo.manual_seed(1)
    F.gumbel_softmax(logits, 0.5, hard=True).backward(weights)
    assert_close(logits.grad, soft * (weights.numpy() - (soft * weights.numpy()).sum(1, keepdims=True)) / 0.5)


def test_stochastic_rounding_is_right_on_average():
    x = rondo.tensor([127, 0.25, -3.9, 5]).expand(COUNT, 4)
    for rounded in F.quantize_int8(x, stochastic=True)[0], F.fake_quantize_int8(x, stochastic=True):
        raised = rounded.numpy() - [127, 0, -4, 5]
        assert np.isin(raised, [0, 1]).all()
        assert_shares(raised, [0, 0.25, 0.1, 0])
