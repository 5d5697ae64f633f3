"""A user's own kernels. Slang runs on Vulkan, or on $RONDO_DEVICE."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import rondo
import rondo.nn.functional as F


@pytest.fixture
def gpu():
    name = os.environ.get("RONDO_DEVICE") or "vulkan"
    if name == "cpu":
        pytest.skip("RONDO_DEVICE names the CPU")
    return rondo.device(name)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_the_manual_runs(device, capsys):
    page = (Path(__file__).parents[2] / "docs/own-kernels.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert capsys.readouterr().out.count("20.") == 3
    x = names["x"]
    np.testing.assert_allclose(
        x.grad.cpu().numpy(), 1 - np.tanh(x.detach().cpu().numpy() / 3) ** 2, atol=1e-5
    )


def test_an_expression_broadcasts_and_shares_a_dispatch_with_its_neighbours(gpu):
    wave = rondo.kernel("a * sin(x) + pow(abs(b), 1.5f) + 1e-1 + atan2(x, 2.f) /* c */")
    assert wave.inputs == ("a", "x", "b")
    step = rondo.compile(lambda x, b: wave(2, x.T * 0.5, b=b).relu().half())
    x, b = normal(7, 5), normal(7)
    found = step(rondo.tensor(x, device=gpu), rondo.tensor(b, device=gpu)).cpu().numpy()
    expected = 2 * np.sin(x.T / 2) + np.abs(b) ** 1.5 + 0.1 + np.arctan2(x.T / 2, 2)
    np.testing.assert_allclose(found, np.maximum(expected, 0), atol=4e-3)
    assert step.dispatches() == 1


def test_a_whole_kernel_takes_any_types_and_ignores_what_lies_outside(gpu):
    pick = rondo.kernel(
        """void run(Input<float> x, Input<int> at, Input<int> shift, Output<float> y, Output<int> big, Thread t) {
             y[t.index] = x[at[t.index] + shift[0]];
             big[t.index] = y[t.index] > 1 ? 1 : 0;
           }""",
        outputs=lambda x, at, shift: [(at.shape, x.dtype), (at.shape, rondo.bool)],
    )
    x = rondo.arange(4, device=gpu).to(rondo.bfloat16)
    y, big = pick(x, rondo.tensor([2, 0, 99], device=gpu), 1)
    assert (y.dtype, y.tolist(), big.tolist()) == (rondo.bfloat16, [3, 1, 0], [True, False, False])


def test_a_given_gradient_is_summed_over_broadcast_axes(device):
    scale = rondo.kernel("x * s", reference=lambda x, s: x * s, gradient=lambda g, x, s: (None, 10 * g * x))
    x, s = rondo.ones(2, 4, requires_grad=True), rondo.ones(4, requires_grad=True)
    scale(x, s).sum().backward()
    assert s.grad.tolist() == [20] * 4
    assert x.grad is None or not x.grad.any()


def test_a_reference_gives_gradients_of_gradients(one_device):
    product = rondo.kernel("a * b * b", reference=lambda a, b: a * b * b)
    x = rondo.tensor(2.0, requires_grad=True)
    (slope,) = rondo.autograd.grad(product(x, x), x, create_graph=True)
    assert (slope.item(), rondo.autograd.grad(slope, x)[0].item()) == (12, 12)


def test_a_mistake_raises_at_the_call_with_its_line_and_spoils_nothing(gpu):
    source = "void run(Input<float> x, Output<float> y, Thread t) {\r\n\r\n  y[t.index] = missing;\r\n}"
    x = rondo.ones(4, device=gpu)
    with pytest.raises(rondo.Error, match=r"(?s)kernel broken.*broken:3:16.*missing"):
        rondo.kernel("\ufeff" + source, name="broken")(x)
    with pytest.raises(rondo.Error, match=r"(?s)typo:2:.*nonsense"):
        rondo.kernel("x +\nnonsense(x)", name="typo")(x)
    assert x.tolist() == [1] * 4


def test_what_a_kernel_lacks_is_named(gpu):
    double = rondo.kernel("2 * x", name="twice")
    with pytest.raises(rondo.Error, match="twice: the CPU cannot run Slang"):
        double(rondo.ones(3, device="cpu"))
    with pytest.raises(rondo.Error, match="twice: the kernel has no gradient"):
        double(rondo.ones(3, device=gpu, requires_grad=True)).sum().backward()
    with pytest.raises(TypeError, match=r"twice takes \(x\)"):
        double(y=1)
    with pytest.raises(rondo.Error, match="for a whole kernel"):
        rondo.kernel("2 * x", threads=64)
    with pytest.raises(rondo.Error, match=r"the reference gave \[\], not \[3\]"):
        rondo.kernel("x", reference=rondo.sum)(rondo.ones(3, device="cpu"))


def test_a_variant_serves_only_its_devices_and_may_decline():
    def relu(count):
        return F.relu(rondo.full((count,), -1.0, device="cpu")).tolist()

    with rondo.register_variant("relu", "cuda", lambda x: x + 7):
        assert relu(1) == [0]
        with rondo.register_variant("relu", "cpu", lambda x: F.relu(x) + 5 if len(x) == 2 else None):
            assert (relu(1), relu(2)) == ([0], [5, 5])
    assert relu(2) == [0, 0]


@pytest.mark.parametrize(
    ("name", "operation", "arguments"),
    [
        *(
            (name, getattr(rondo, name), 1)
            for name in ("abs", "cos", "erf", "exp", "log", "rsqrt", "sin", "sqrt")
        ),
        *((name, getattr(F, name), 1) for name in ("gelu", "relu", "sigmoid", "silu", "tanh")),
        ("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), 1),
        ("softmax", lambda x: F.softmax(x, 0), 1),
        ("log_softmax", lambda x: F.log_softmax(x, 1), 1),
        ("rms_norm", lambda x: F.rms_norm(x, [2]), 4),
        ("layer_norm", lambda x: F.layer_norm(x, [2]), 4),
        ("linear", lambda x: F.linear(x, x), 3),
    ],
)
def test_each_listed_operation_has_variants(name, operation, arguments):
    with rondo.register_variant(name, "cpu", lambda *given: rondo.full_like(given[0], len(given) + 0.5)):
        assert operation(rondo.ones(2, 2, device="cpu")).tolist() == [[arguments + 0.5] * 2] * 2


def test_a_variant_keeps_the_operations_gradient(gpu):
    x = rondo.zeros(4, device=gpu, requires_grad=True)
    with rondo.register_variant("silu", rondo.cuda.get_device_name(gpu)[:4], rondo.kernel("x + 3")):
        y = F.silu(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3] * 4, [0.5] * 4)


def test_a_bad_variant_is_refused():
    with pytest.raises(rondo.Error, match="'sulu' cannot have variants; these can: .*silu"):
        rondo.register_variant("sulu", "cpu", abs)
    with (
        rondo.register_variant("exp", "cpu", rondo.sum),
        pytest.raises(rondo.Error, match=r"gave \[\] on cpu"),
    ):
        rondo.exp(rondo.ones(2, device="cpu"))
