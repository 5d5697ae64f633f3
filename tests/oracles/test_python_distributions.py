"""rondo.distributions against torch.distributions."""

import numpy as np
import pytest
import rondo
from tensor_comparison import compare

pytestmark = pytest.mark.usefixtures("one_device")

# Two distributions of a kind, and a value of it.
PAIRS = [
    ("Normal(unit, positive)", "Normal(0.5, positive[0])", "unit.flip(0)"),
    ("Uniform(unit, unit + positive)", "Uniform(-1, 1 + positive[0])", "unit.detach() + 0.05"),
    ("Bernoulli(unit.abs())", "Bernoulli(logits=unit)", "(unit > 0).float()"),
    ("Bernoulli(logits=m)", "Bernoulli(0.3)", "mask.float()"),
    ("Categorical(positive)", "Categorical(logits=unit)", "order[0, :, :3]"),
    (
        "Categorical(logits=m.detach().masked_fill(j == 5, -T.inf))",
        "Categorical(logits=row)",
        "order[..., 0]",
    ),
    ("Independent(D.Normal(x, 2.0), 2)", "Independent(D.Normal(y, y.exp()), 2)", "y"),
]


@pytest.mark.parametrize(("first", "second", "value"), PAIRS, ids=[pair[0] for pair in PAIRS])
def test_values_and_gradients(first, second, value):
    moments = "" if "Categorical" in first else ", p.mean, p.stddev"
    compare(
        f"D = T.distributions\np, q, draws = D.{first}, D.{second}, D.{first}.sample((2, 3))\n"
        f"result = p.log_prob({value}), p.entropy(), D.kl_divergence(p, q){moments}, "
        "draws.shape, draws.requires_grad, str(draws.dtype)[5:], p.batch_shape, p.event_shape, p.has_rsample"
    )


@pytest.mark.parametrize(
    ("source", "mean", "variance"),
    [
        ("Normal(x, 2.0)", [0.2, 0.8], [4, 4]),
        ("Uniform(x, 2.0)", [1.1, 1.4], [0.27, 0.12]),
        ("Bernoulli(x)", [0.2, 0.8], [0.16, 0.16]),
        ("Categorical(rondo.stack([1 - x, 0 * x, x], 1))", [0.4, 1.6], [0.64, 0.64]),
    ],
)
def test_each_replay_draws_from_the_distribution(source, mean, variance):
    rondo.manual_seed(0)
    count = 5000
    draw = rondo.compile(lambda x: eval("rondo.distributions." + source).sample((count,)))
    first, second = (draw(rondo.tensor([0.2, 0.8])).numpy() for _ in range(2))
    assert (first != second).any()
    assert (np.abs(first.mean(0) - mean) < 4.5 * np.sqrt(np.divide(variance, count))).all()
    np.testing.assert_allclose(first.var(0), variance, rtol=0.1)


def test_a_reparameterised_sample_has_gradients():
    loc, scale = rondo.zeros(3, requires_grad=True), rondo.ones(3, requires_grad=True)
    sample = rondo.distributions.Normal(loc, scale).rsample()
    sample.sum().backward()
    assert (loc.grad.tolist(), scale.grad.tolist()) == ([1, 1, 1], sample.tolist())
