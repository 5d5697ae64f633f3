"""The Python package's gradient modes, custom functions, checkpointing and scan."""

import gc
import threading
import weakref

import numpy as np
import pytest
import rondo
import torch

pytestmark = pytest.mark.usefixtures("one_device")


def agree(script):
    """Compares the tensors that `script(library)` returns."""
    for ours, theirs in zip(script(rondo), script(torch), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=2e-5, atol=2e-6)


def leaf(library, *shape):
    values = np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
    return library.tensor(values, requires_grad=True)


def test_descent_by_hand():
    def script(T):
        w, b, x = leaf(T, 3, 2), leaf(T, 2), leaf(T, 5, 3).detach()
        for _ in range(3):
            (x @ w + b).tanh().pow(2).mean().backward()
            with T.no_grad():
                w -= 0.5 * w.grad
            b.data -= 0.5 * b.grad
            b.grad *= 0.5
            w.grad = None
        assert w.is_leaf and w.requires_grad
        return w, b, b.grad

    agree(script)


def test_hooks_and_retained_gradients():
    def script(T):
        x = leaf(T, 4)
        y = x * x
        y.retain_grad()
        handle = x.register_hook(lambda gradient: 2 * gradient)
        y.sin().sum().backward(retain_graph=True)
        handle.remove()
        y.sum().backward()
        return x.grad, y.grad

    agree(script)


def test_grad_modes_nest_and_belong_to_their_thread():
    @rondo.no_grad
    def bare():
        return rondo.is_grad_enabled()

    @rondo.inference_mode()
    def generate():
        yield rondo.is_grad_enabled()
        yield rondo.is_grad_enabled()

    seen = [bare()] + [mode for inside in generate() for mode in (inside, rondo.is_grad_enabled())]
    with rondo.set_grad_enabled(False):
        thread = threading.Thread(target=lambda: seen.append(rondo.is_grad_enabled()))
        thread.start()
        thread.join()
        with pytest.raises(KeyError), rondo.enable_grad():
            seen.append(rondo.is_grad_enabled())
            raise KeyError
        seen.append(rondo.is_grad_enabled())
    assert seen == [False, False, True, False, True, True, True, False]
    assert rondo.is_grad_enabled()


def scaled_exponential(T):
    class ScaledExponential(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale, weight):
            y = (x * weight).exp() * scale
            sign = x > 0
            ctx.save_for_backward(weight, y, x)
            ctx.mark_non_differentiable(sign)
            return y, sign, x + 1

        @staticmethod
        def backward(ctx, gradient, _, unused):
            weight, y, x = ctx.saved_tensors
            assert ctx.needs_input_grad == (True, False, True)
            return gradient * y * weight + unused, None, (gradient * y * x).sum(0)

    return ScaledExponential.apply


def test_a_function_has_its_own_gradient_and_the_gradient_of_that():
    def script(T):
        x, weight = leaf(T, 2, 3), leaf(T, 3)
        y, sign, _ = scaled_exponential(T)(x, 0.5, weight)
        assert not sign.requires_grad
        first = T.autograd.grad(y.sum(), (x, weight), create_graph=True)
        return y, *first, *T.autograd.grad(first[0].square().sum(), (x, weight))

    agree(script)


def test_a_function_that_saves_its_output_leaks_nothing():
    contexts = []

    class Exponential(rondo.autograd.Function):
        @staticmethod
        def forward(x):
            return x.exp()

        @staticmethod
        def setup_context(ctx, inputs, output):
            contexts.append(weakref.ref(ctx))
            ctx.save_for_backward(output)

    y = Exponential.apply(leaf(rondo, 2))
    assert contexts[0]() is not None
    with pytest.raises(NotImplementedError, match="backward"):
        y.sum().backward()
    del y
    gc.collect()
    assert contexts[0]() is None


def test_a_function_must_return_a_gradient_for_each_argument():
    class Short(rondo.autograd.Function):
        forward = staticmethod(lambda ctx, a, b: a + b)
        backward = staticmethod(lambda ctx, gradient: gradient)

    with pytest.raises(rondo.Error, match="Short.backward returned 1 gradients for 2"):
        Short.apply(leaf(rondo, 1), leaf(rondo, 1)).backward()


def test_a_checkpoint_repeats_its_random_numbers():
    def gradients(call):
        rondo.manual_seed(3)
        x, weight = leaf(rondo, 4, 3), leaf(rondo, 3, 3)

        def block(inputs, *, scale):
            return {"y": (inputs["x"] @ weight).tanh() * rondo.rand(4, 3) * scale, "label": "kept"}

        result = call(block, {"x": x}, scale=2)
        assert result["label"] == "kept"
        result["y"].sum().backward()
        return x.grad.tolist(), weight.grad.tolist(), rondo.rand(1).item()

    plain = gradients(lambda function, *args, **kwargs: function(*args, **kwargs))
    for ours, expected in zip(gradients(rondo.utils.checkpoint.checkpoint), plain, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-6)


def test_scan_is_a_loop():
    def script(T):
        xs, weight = leaf(T, 5, 3), leaf(T, 3, 3)

        def step(carry, x):
            h = (carry["h"] @ weight + x).tanh()
            return {"h": h}, h.sum()

        carry, ys = {"h": T.zeros(3)}, []
        if T is rondo:
            carry, ys = rondo.scan(step, carry, xs)
        else:
            for x in xs:
                carry, y = step(carry, x)
                ys.append(y)
            ys = T.stack(ys)
        return carry["h"], ys, *T.autograd.grad(ys.sum(), (xs, weight))

    agree(script)


def test_autocast_narrows_products_and_keeps_gradients_wide():
    weight = leaf(rondo, 3, 3)
    with rondo.autocast("cuda", dtype=rondo.bfloat16):
        y = weight @ weight
        with rondo.amp.autocast("cuda", enabled=False):
            assert (weight @ weight).dtype == rondo.float32
    y.sum().backward()
    assert (y.dtype, weight.grad.dtype, rondo.is_autocast_enabled()) == (rondo.bfloat16, rondo.float32, False)


def test_autocast_takes_the_name_of_any_driver():
    for device_type, dtype in (("cpu", rondo.bfloat16), ("vulkan", rondo.float16)):
        with rondo.autocast(device_type):
            assert (rondo.ones(2, 2) @ rondo.ones(2, 2)).dtype == dtype
    with pytest.raises(ValueError, match=r"'gpu', but must be one of .*'cpu'.*'webgpu'"):
        rondo.autocast("gpu")
