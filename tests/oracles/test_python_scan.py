"""rondo.scan against a loop in PyTorch: bodies that fuse, and bodies that only look as if they could."""

import numpy as np
import pytest
import rondo
import torch
from operations.harness import assert_all_close

pytestmark = pytest.mark.usefixtures("one_device")

STEPS = 11  # More than one segment, and the last is short.


def scan(lib, body, carry, xs):
    if lib is rondo:
        return rondo.scan(body, carry, xs)
    ys = []
    for x in xs:
        carry, y = body(carry, x)
        ys.append(y)
    return carry, torch.stack(ys)


def leaves(lib):
    """The series, the first carry and a weight for each column."""
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in ((STEPS, 3, 4), (3, 4), (4,))]
    return [lib.tensor(x.astype(float) if lib is torch else x, requires_grad=True) for x in arrays]


def evaluate(lib, step, xs, first, weight, twice=False):
    last, ys = scan(lib, lambda h, x: step(lib, h, x, weight), first, xs)
    loss = (last * last).sum() + (ys * (lib.arange(ys.numel()).reshape(ys.shape) % 5 - 2)).sum()
    gradients = lib.autograd.grad(loss, (xs, first, weight), create_graph=twice)
    if twice:
        gradients = lib.autograd.grad(sum((g * g).sum() for g in gradients), (xs, first, weight))
    return [last.detach(), ys.detach(), *gradients]


def gated(lib, h, x, w):
    h = w.sigmoid() * h + x.tanh()
    return h, h * x


def in_place(lib, h, x, w):
    h = h * w.sigmoid()
    h += x
    return h.masked_fill_(x > 1, 0.25), h.clone()


def sliced(lib, h, x, w):
    h = (h * x[:, :1].sigmoid() + x[0] * w).tanh()
    return h, h


def gain_for_each_row(lib, h, x, w):
    gain = x[:, 0].sigmoid().unsqueeze(1)
    h = (h * gain + x).tanh()
    return h, h * (gain * w[0]) + w


def narrower_output(lib, h, x, w):
    return (h * w + x).tanh(), x[0] * w


def transposed_output(lib, h, x, w):
    h = (h * w + x).tanh()
    return h, h.T


def neighbours(lib, h, x, w):
    h = (h.flip(1) * w + x).tanh()
    return h, h


def reduced(lib, h, x, w):
    h = (h - h.mean(1, keepdim=True) + x * w).tanh()
    return h, h.sum()


def reads_values(lib, h, x, w):
    h = (h * w + x).tanh()
    return (h, h) if x[0, 0].item() > 0 else (-h, h)


FUSED = [gated, in_place, sliced, gain_for_each_row, narrower_output]
UNROLLED = [transposed_output, neighbours, reduced]


@pytest.mark.parametrize("step", [*FUSED, *UNROLLED, reads_values])
def test_values_and_gradients(step):
    assert_all_close(evaluate(rondo, step, *leaves(rondo)), evaluate(torch, step, *leaves(torch)))


@pytest.mark.parametrize("step", [*FUSED, neighbours])
def test_compiled(step):
    program = rondo.compile(lambda *tensors: evaluate(rondo, step, *tensors))
    assert_all_close(program(*leaves(rondo)), evaluate(torch, step, *leaves(torch)))
    loops = [line for line in program.describe().splitlines() if "scan" in line]
    assert len(loops) == (2 if step in FUSED else 0), program.describe()


@pytest.mark.parametrize("step", [gated, sliced])
def test_second_gradients(step):
    ours, theirs = (evaluate(lib, step, *leaves(lib), twice=True) for lib in (rondo, torch))
    assert_all_close(ours, theirs, "second gradient")


@pytest.mark.parametrize(
    "wrap", [rondo.compile, lambda f: lambda *x: rondo.utils.checkpoint.checkpoint(f, *x)]
)
def test_gradients_from_outside_a_compiled_or_checkpointed_scan(wrap):
    def gradients(lib, wrap):
        tensors = leaves(lib)
        ys = wrap(lambda xs, first, w: scan(lib, lambda h, x: gated(lib, h, x, w), first, xs)[1])(*tensors)
        return lib.autograd.grad((ys * ys).sum(), tensors)

    assert_all_close(gradients(rondo, wrap), gradients(torch, lambda f: f))


def test_a_replay_reads_what_the_body_captured():
    gain, xs = rondo.tensor(1.0), rondo.ones(STEPS, 2)
    program = rondo.compile(lambda: rondo.scan(lambda h, x: (h + gain * x, None), rondo.zeros(2), xs)[0])
    assert program().tolist() == [STEPS] * 2
    gain.fill_(3)
    assert program().tolist() == [3 * STEPS] * 2


def test_side_effects_happen_once_a_step():
    xs, count, times = rondo.zeros(STEPS, 64), rondo.zeros(()), iter(range(STEPS))

    def counting(h, x):
        count.add_(1)
        return h + x, h

    rondo.scan(counting, xs[0], xs)
    assert count.item() == STEPS
    assert rondo.scan(lambda h, x: (h, x + next(times)), xs[0], xs)[1][:, 0].tolist() == list(range(STEPS))

    inputs = xs.clone()
    rondo.scan(lambda h, x: (h + x.add_(2), None), xs[0], inputs)
    assert (inputs == 2).all()

    rondo.manual_seed(1)
    noise = rondo.scan(lambda h, x: (h, x + rondo.rand(64)), xs[0], xs)[1]
    rondo.manual_seed(1)
    assert noise.tolist() == [rondo.rand(64).tolist() for _ in range(STEPS)]


@pytest.mark.parametrize("unroll", [False, True])
def test_tensors_leave_the_body_only_if_it_is_unrolled(unroll):
    seen = []

    def body(h, x):
        seen.append(h + x)
        return seen[-1], None

    rondo.scan(body, rondo.zeros(()), rondo.ones(STEPS), unroll=unroll)
    if unroll:
        assert [x.item() for x in seen] == list(range(1, STEPS + 1))
    else:
        assert len(seen) == 2
        with pytest.raises(rondo.Error, match="inside the body of a scan.*unroll"):
            seen[1].item()


def test_a_gradient_rule_that_reads_values_needs_unroll():
    class Normalised(rondo.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, gradient):
            return gradient / gradient.item()

    def gradient(unroll):
        xs = rondo.ones(3, requires_grad=True)
        ys = rondo.scan(lambda h, x: (h, Normalised.apply(x)), (), xs, unroll=unroll)[1]
        return rondo.autograd.grad(ys, xs, rondo.tensor([2.0, 4.0, 8.0]))[0].tolist()

    assert gradient(unroll=True) == [1, 1, 1]
    with pytest.raises(rondo.Error, match="a gradient rule in the body reads values.*unroll"):
        gradient(unroll=False)


@pytest.mark.parametrize(
    ("body", "shapes", "message"),
    [
        (lambda h, x: (h[:1], None), [(3, 2)], r"turned a carry of f32 \[2\] into f32 \[1\]"),
        (lambda h, x: (h, None), [(0, 2)], "first axes of one size above zero"),
        (lambda h, x: (h, None), [(3, 2), (4, 2)], r"got \[3, 2\] and \[4, 2\]"),
        (lambda h, x: (h, None), [], "at least one input"),
    ],
)
def test_errors(body, shapes, message):
    with pytest.raises(rondo.Error, match=message):
        rondo.scan(body, rondo.zeros(2), [rondo.zeros(shape) for shape in shapes])
