"""What the operation suite leaves out: complex tensors, the helpers of rondo.fft, second gradients and errors."""

import numpy as np
import pytest
import rondo
import torch

pytestmark = pytest.mark.usefixtures("one_device")


def real_parts(library, y):
    return library.view_as_real(y) if library.is_complex(y) else y


def assigned(library, z, w):
    z = z.clone()
    z[1:, ::2] = w[:3]
    z[0] = 2j
    z[..., 1] *= 1 - 1j
    return z


# Each takes the library, a complex [4, 6] and a complex [6].
EXPRESSIONS = {
    "sums": lambda t, z, w: 1j - (z + w - 2) + z.real,
    "products": lambda t, z, w: w.imag * (-z * w.conj() * 0.5j) * 3,
    "quotients": lambda t, z, w: z / w + 2 / z + z / w.abs() / (1 + 2j),
    "polar": lambda t, z, w: t.polar(z.abs(), z.angle()) + t.complex(t.imag(w), abs(w)),
    "indexing": lambda t, z, w: z[1:, None, ..., [0, 2]] + z[-1, 3] + w[..., :2],
    "assignment": assigned,
    "shapes": lambda t, z, w: z.reshape(2, -1, 3).transpose(-1, 0).unsqueeze(-1).permute(3, 0, 2, 1).flatten(1).squeeze(0),
    "reductions": lambda t, z, w: z.sum(-1, keepdim=True) + z.mean(0) + w.sum(),
    "convolution": lambda t, z, w: t.fft.irfft(t.fft.rfft(z.real) * t.fft.rfft(w.imag)),
    "fnet": lambda t, z, w: t.fft.fft2(z.imag).real,
    "shifts": lambda t, z, w: t.fft.fftshift(z[1:, 1:]) + t.fft.ifftshift(z.real[1:, 1:], -1),
    "sizes": lambda t, z, w: t.fft.irfftn(t.fft.rfft2(z.real, (5, -1), norm="ortho"), (3, 7), (1, 0), "forward"),
}  # fmt: skip

# Each takes the library and two real [4, 6].
TWICE_DIFFERENTIATED = {
    "sort": lambda t, x, y: x.sort(0).values * y.topk(4, 0).values,
    "scatter_add": lambda t, x, y: x.scatter_add(1, t.arange(24).reshape(4, 6) * 7 % 5, y),
    "index_add": lambda t, x, y: x.index_add(0, t.tensor([3, 0, 3, 1]), y, alpha=2),
    "cumulative": lambda t, x, y: x.cumprod(1) + y.cumsum(0),
    "fft": lambda t, x, y: t.fft.irfft(t.fft.rfft(x, 7) * t.fft.fft(y)[:, :4], 6),
}


def both_libraries(compute, *shapes):
    arrays = [np.random.default_rng(i).standard_normal(shape, np.float32) for i, shape in enumerate(shapes)]
    found, expected = (
        compute(library, *(library.tensor(array, requires_grad=True) for array in arrays))
        for library in (rondo, torch)
    )
    for ours, theirs in zip(found, expected, strict=True):
        wanted = theirs.detach().numpy()
        assert ours.shape == wanted.shape
        np.testing.assert_allclose(ours.detach().numpy(), wanted, rtol=0, atol=4e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_complex_expressions_and_their_gradients(name):
    def compute(library, z, w):
        y = EXPRESSIONS[name](library, library.view_as_complex(z), library.view_as_complex(w))
        parts = real_parts(library, y).flatten()
        loss = (parts * (library.arange(len(parts)) % 5 + 1)).sum() + z.sum() + w.sum()
        return y, *library.autograd.grad(loss, (z, w))

    both_libraries(compute, (4, 6, 2), (6, 2))


@pytest.mark.parametrize("name", TWICE_DIFFERENTIATED)
def test_second_gradients(name):
    def compute(library, x, y):
        loss = (TWICE_DIFFERENTIATED[name](library, x, y) ** 2).sum()
        first = library.autograd.grad(loss, (x, y), create_graph=True)
        return *first, *library.autograd.grad(sum((part**2).sum() for part in first), (x, y))

    both_libraries(compute, (4, 6), (4, 6))


@pytest.mark.parametrize("reverse", [False, True])
def test_second_gradients_of_a_scan(reverse):
    def looped(a, x, dim, state, reverse):
        steps = [state := a[:, t] * state + x[:, t] for t in (range(4, -1, -1) if reverse else range(5))]
        return torch.stack(steps[::-1] if reverse else steps, dim)

    def compute(library, *inputs):
        scan = looped if library is torch else rondo.linear_scan
        loss = (scan(inputs[0], inputs[1], 1, inputs[2], reverse=reverse) ** 2).sum()
        first = library.autograd.grad(loss, inputs, create_graph=True)
        return *first, *library.autograd.grad(sum((part**2).sum() for part in first), inputs)

    both_libraries(compute, (1, 5, 3), (2, 5, 3), (3,))


def test_magnitudes_at_the_extremes():
    pairs = rondo.tensor([[0.0, 0.0], [3e30, -4e30], [3e-30, 4e-30], [-rondo.inf, 1.0]], requires_grad=True)
    z = rondo.view_as_complex(pairs)
    np.testing.assert_allclose(z.abs().tolist(), [0, 5e30, 5e-30, np.inf], rtol=1e-6)
    np.testing.assert_allclose((z / z)[1:3].tolist(), [1, 1], rtol=1e-6)
    (z.abs() + z.angle())[0].backward()
    assert pairs.grad[0].tolist() == [0, 0]


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies(n):
    np.testing.assert_allclose(rondo.fft.fftfreq(n, 0.25).numpy(), np.fft.fftfreq(n, 0.25), rtol=1e-6)
    np.testing.assert_allclose(rondo.fft.rfftfreq(n).numpy(), np.fft.rfftfreq(n), rtol=1e-6)


def test_complex_tensors_pass_through_compile():
    step = rondo.compile(lambda z: rondo.fft.ifft(z * 2))
    for length in 12, 12, 11:
        x = rondo.randn(3, length)
        np.testing.assert_allclose(step(rondo.fft.fft(x)).numpy(), 2 * x.numpy(), atol=1e-5)


def test_tensors_without_axes_or_elements():
    one = rondo.tensor(3.0)
    assert [one.sort().values.tolist(), one.topk(1).indices.tolist(), one.cumsum(0).tolist()] == [3, 0, 3]
    assert rondo.ones(4, 5).topk(0).values.shape == (4, 0)
    assert rondo.fft.rfft(rondo.ones(0, 6)).shape == (0, 4)
    assert rondo.ones(2).index_add_(0, rondo.arange(0), rondo.ones(0)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.topk(6), r"topk: cannot take 6 elements along axis 1 of shape \[4, 5\]"),
        (lambda x: x.scatter_add(0, x, x), "scatter_add: expected an index of integers"),
        (lambda x: x.scatter_add(0, x.long(), x[:2]), r"index of shape \[4, 5\] does not fit"),
        (lambda x: x.index_add(0, x[0].long(), x), r"needs a source of shape \[5, 5\], not \[4, 5\]"),
        (lambda x: x.long().index_add(1, x[0].long(), x), "the source is f32, which i64 cannot hold"),
        (lambda x: rondo.linear_scan(x, x, 1, x[0]), r"state: shape \[5\] does not broadcast to \[4\]"),
        (lambda x: rondo.fft.fft(x, dim=2), r"fft: there is no axis 2 in shape \[4, 5\]"),
        (lambda x: rondo.fft.fft(x, 2**40), "fft: the length is 1099511627776"),
        (lambda x: rondo.fft.irfft(x[:, :1]), "irfft: the length is 0"),
        (lambda x: rondo.fft.fftn(x, dim=(1, -1)), "axis 1 is named twice"),
        (lambda x: rondo.fft.fft2(x, (4,)), "do not match the axes"),
        (lambda x: rondo.fft.rfft(rondo.fft.fft(x)), "rfft: expected a real tensor"),
        (lambda x: rondo.fft.fft(x, norm="none"), "the norm is 'none'"),
        (rondo.view_as_complex, "a last axis of 2"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((rondo.Error, ValueError), match=message):
        call(rondo.ones(4, 5))
