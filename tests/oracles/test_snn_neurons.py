"""The neurons and surrogate gradients of rondo.snn, against SpikingJelly's or their formulas in float64."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import neuron_formulas
import numpy as np
import pytest
import rondo
import rondo.snn
import spikingjelly.activation_based.functional
import spikingjelly.activation_based.neuron
import torch
from operations.harness import assert_all_close, assert_close
from rondo.snn import functional, neuron, surrogate

pytestmark = pytest.mark.usefixtures("one_device")

SNN = {rondo: rondo.snn, torch: spikingjelly.activation_based}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(0.9, 1.1, shape).astype(np.float32)


X = normal(11, 2, 5)  # The backward pass recomputes 8 or 4 steps at a time.


def leaf(lib, array):
    return lib.tensor(array.astype(float) if lib is torch else array, requires_grad=True)


def with_gradients(lib, results, leaves):
    loss = sum((y * (lib.arange(y.numel()).reshape(y.shape) % 7 / 4 - 0.5)).sum() for y in results)
    return [*(y.detach() for y in results), *lib.autograd.grad(loss, leaves)]


def run(lib, node, x):
    """The spikes, the last potential, and their gradients."""
    spikes = node(x) if node.step_mode == "m" else lib.stack([node(each) for each in x])
    results = with_gradients(lib, [spikes, node.v], [x, *node.parameters()])
    node.reset()
    return results


def assert_agree(build, fused=True):
    """Of the modules build(lib, snn), eager and compiled."""
    ours, theirs = build(rondo, SNN[rondo]), build(torch, SNN[torch]).double()
    expected = run(torch, theirs, leaf(torch, X))
    assert 0 < expected[0].mean() < 1
    assert_all_close(run(rondo, ours, leaf(rondo, X)), expected)
    if fused:
        program = rondo.compile(lambda x: run(rondo, ours, x))
        assert_all_close(program(leaf(rondo, X)), expected)
        assert program.describe().count("scan") == 2, program.describe()


CURVES = ["Sigmoid", "ATan", "SoftSign", "SuperSpike", "PiecewiseQuadratic", "PiecewiseExp", "Erf"]


@pytest.mark.parametrize("name", [*CURVES, "NonzeroSignLogAbs"])
@pytest.mark.parametrize("options", [{}, {"alpha": 3.0}, {"alpha": 1.5, "spiking": False}])
def test_surrogates(name, options):
    def evaluate(lib):
        u = leaf(lib, np.float32([-300, -2, -0.6, -0.1, -1e-6, 1e-6, 0.2, 0.5, 3, 300]))
        return with_gradients(lib, [getattr(SNN[lib].surrogate, name)(**options)(u)], [u])

    ours = evaluate(rondo)
    if name == "SuperSpike" and "spiking" in options:  # SpikingJelly has no curve for it.
        u = leaf(torch, np.float32([-300, -2, -0.6, -0.1, -1e-6, 1e-6, 0.2, 0.5, 3, 300]))
        assert_all_close(ours, with_gradients(torch, [0.5 + 1.5 * u / (1 + u.abs())], [u]))
    else:
        assert_all_close(ours, evaluate(torch))


def test_a_neuron_fires_at_its_threshold():
    assert neuron.IFNode()(rondo.tensor([1 - 2**-24, 1.0])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("IFNode", {}),
        ("IFNode", {"v_reset": None, "v_threshold": 1.5, "detach_reset": True}),
        ("LIFNode", {}),
        ("LIFNode", {"tau": 3.0, "v_reset": -0.3, "v_threshold": 0.6, "detach_reset": True}),
        ("LIFNode", {"tau": 3.0, "v_reset": None, "decay_input": False}),
        ("ParametricLIFNode", {"v_reset": None}),
        ("ParametricLIFNode", {"init_tau": 4.0, "v_reset": 0.2, "decay_input": False}),
    ],
)
@pytest.mark.parametrize("mode", ["s", "m"])
def test_neurons(name, options, mode):
    def build(_, snn):
        curve = snn.surrogate.ATan() if options else snn.surrogate.Sigmoid()
        return getattr(snn.neuron, name)(**options, surrogate_function=curve, step_mode=mode)

    assert_agree(build, fused=mode == "m")


def test_on_each_device(device):
    assert_agree(lambda _, snn: snn.neuron.ParametricLIFNode(step_mode="m"), fused=False)


def test_the_gradient_has_the_input_factor_and_passes_through_the_membrane():
    """Below the threshold, v[T] is the sum of x[t] (1 - 1 / tau)^(T - t) / tau."""
    node, x = neuron.LIFNode(4.0, detach_reset=True, step_mode="m"), leaf(rondo, np.full(3, 0.5, np.float32))
    node(x)
    node.v.backward()
    assert x.grad.tolist() == [9 / 64, 3 / 16, 1 / 4]


@pytest.mark.parametrize("mode", ["s", "m"])
def test_potentials_are_stored_and_carried_between_calls(mode):
    def evaluate(lib):
        node, x = SNN[lib].neuron.LIFNode(step_mode=mode, store_v_seq=True), leaf(lib, X)
        for part in (x[:4], x[4:5], x[5:]) if mode == "m" else x:
            spikes = node(part)
        results = with_gradients(lib, [spikes, node.v_seq], [x])
        SNN[lib].functional.reset_net(node)
        assert (node.v, node.v_seq) == (0.0, None)
        return results

    assert_all_close(evaluate(rondo), evaluate(torch))


@pytest.mark.parametrize(
    ("name", "arguments"), [("if_step", (1.2, None)), ("lif_step", (3.0, False, 0.8, 0.1))]
)
def test_functional_steps(name, arguments):
    def evaluate(lib):
        x, v, snn = leaf(lib, X[0]), leaf(lib, X[1] / 4), SNN[lib]
        return with_gradients(
            lib, getattr(snn.functional, name)(x, v, *arguments, snn.surrogate.Erf()), [x, v]
        )

    assert_all_close(evaluate(rondo), evaluate(torch))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sixteen_bit_inputs_keep_a_wide_potential(dtype):
    node, x = neuron.IFNode(step_mode="m"), rondo.full((4100, 2), 2**-12, dtype=getattr(rondo, dtype))
    spikes = node(x)
    assert (spikes.dtype, node.v.dtype) == (x.dtype, rondo.float32)
    assert (spikes[4095].tolist(), spikes.sum().item(), node.v.tolist()) == ([1, 1], 2, [2**-10] * 2)


MEMBRANE = {"tau": 0.9, "dt": 0.3, "v_threshold": 0.5, "v_reset": -0.2, "v_rest": 0.1, "resistance": 1.3}
GATES = {"tau_adapt": 2.0, "delta_adapt": 0.4, "b_adapt": 0.3, "tau_gate": 0.7, "gate_strength": 1.5}
LEVELS = {"levels": 2, "tau": 3.0, "dt": 0.5, "v_threshold": 0.7, "adaptation_rate": 0.1, "modulation": 0.4}


@pytest.mark.parametrize(
    ("kind", "formula", "options", "arrays"),
    [
        (neuron.RefractoryLIFNode, neuron_formulas.refractory, MEMBRANE, [X]),
        (neuron.GIFNode, neuron_formulas.gated, MEMBRANE | GATES, [X]),
        (neuron.MultiLevelGIFNode, neuron_formulas.multi_level, LEVELS, [X]),
        (neuron.MultiLevelGIFNode, neuron_formulas.multi_level, LEVELS, [X, abs(normal(11, 2, 1, seed=1))]),
    ],
)
def test_neurons_in_units_of_time(kind, formula, options, arrays):
    period, held = ({}, {}) if options is LEVELS else ({"refractory_period": 0.9}, {"steps_held": 3})
    inputs = [leaf(torch, x) for x in arrays]
    spikes, states = formula(*inputs, **options, **held)
    assert 0.05 < spikes.mean() < spikes.max()
    expected = with_gradients(torch, [spikes, *states.values()], inputs)

    def evaluate(*series):
        node = kind(**options, **period, step_mode="m")
        return with_gradients(rondo, [node(*series), *(getattr(node, name) for name in states)], series)

    program = rondo.compile(evaluate)
    for function in (evaluate, program):
        assert_all_close(function(*(leaf(rondo, x) for x in arrays)), expected)
    assert program.describe().count("scan") == 2, program.describe()


def test_a_users_neuron_and_surrogate_are_fused():
    def build(lib, snn):
        class Box(lib.autograd.Function):
            @staticmethod
            def forward(ctx, u, width):
                ctx.save_for_backward(u)
                ctx.width = width
                return snn.surrogate.heaviside(u)

            @staticmethod
            def backward(ctx, gradient):
                return gradient * (ctx.saved_tensors[0].abs() < ctx.width), None

        class Window(snn.surrogate.SurrogateFunctionBase):
            spiking_function = staticmethod(lambda x, width: Box.apply(x, width))

        class Adaptive(snn.neuron.SimpleBaseNode):
            def __init__(self):
                super().__init__(v_reset=-0.1, surrogate_function=Window(width=0.5), step_mode="m")
                self.register_memory("fatigue", 0.0)
                self.decay = lib.nn.Parameter(lib.arange(5.0) / 4)

            def neuronal_charge(self, x):
                self.v = self.v * self.decay.sigmoid() + x - self.fatigue

            def neuronal_reset(self, spike):
                super().neuronal_reset(spike)
                self.fatigue = 0.8 * self.fatigue + 0.3 * spike

        return Adaptive()

    assert_agree(build)


def test_a_users_functional_step_is_fused():
    def build(lib, snn):
        class Quadratic(snn.neuron.BaseNode):
            def single_step_functional_forward(self, inputs, states):
                h = states[0] + (inputs[0] + states[0] * (states[0] - 0.8)) / 2
                spike = self.surrogate_function(h - self.v_threshold)
                return (spike,), (h * (1 - spike),)

        return Quadratic(step_mode="m")

    assert_agree(build)


@pytest.mark.parametrize("counter", ["attribute", "memory"])
def test_a_neuron_that_counts_in_python_sees_every_step(counter):
    def build(_, snn):
        class Late(snn.neuron.SimpleBaseNode):
            def neuronal_charge(self, x):
                self.t += 1
                self.v = self.v + (x if self.t > 5 else -x / 8)

        node = Late(step_mode="m")
        (node.__setattr__ if counter == "attribute" else node.register_memory)("t", 0)
        return node

    assert_agree(build, fused=False)


class Tally(rondo.snn.base.MemoryModule):
    def __init__(self):
        super().__init__()
        self.register_memory("total", 0.0)
        self.calls = 0


@pytest.mark.parametrize(
    ("advance", "read"),
    [
        (lambda n: n.notes["seen"].append(n.v), lambda n: len(n.notes["seen"])),
        (lambda n: n.notes.update(t=n.notes["t"] + 1), lambda n: n.notes["t"]),
        (lambda n: setattr(n, "total", n.total + n.v * 0 + 1), lambda n: n.total.item()),
        (lambda n: setattr(n.part, "calls", n.part.calls + 1), lambda n: n.part.calls),
        (lambda n: setattr(n.part, "total", n.part.total + n.v * 0 + 1), lambda n: n.part.total.item()),
    ],
    ids=["list", "dict", "buffer", "attribute of a part", "memory of a part"],
)
def test_state_anywhere_within_a_neuron_sees_every_step(advance, read):
    class Stateful(neuron.IFNode):
        def neuronal_charge(self, x):
            super().neuronal_charge(x)
            advance(self)

    node, x = Stateful(step_mode="m"), leaf(rondo, X[:, 0, 0])
    node.notes, node.part = {"t": 0, "seen": []}, Tally()
    node.notes["cycle"] = node.notes
    node.register_buffer("total", rondo.zeros(()))
    theirs = SNN[torch].neuron.IFNode(step_mode="m")
    assert_all_close(run(rondo, node, x), run(torch, theirs, leaf(torch, X[:, 0, 0])))
    assert read(node) == len(X)


def test_a_memory_may_grow_in_the_first_step():
    def build(lib, snn):
        class Smoothed(snn.neuron.SimpleBaseNode):
            def neuronal_charge(self, x):
                self.current = (self.current + x) / 2
                self.v = self.v + self.current

        node = Smoothed(step_mode="m")
        node.register_memory("current", lib.zeros(()))
        return node

    assert_agree(build, fused=False)


def test_an_unrolled_neuron_may_keep_its_tensors():
    seen = []

    class Watched(neuron.IFNode):
        unroll = True

        def neuronal_fire(self):
            seen.append(self.v)
            return super().neuronal_fire()

    Watched(step_mode="m")(rondo.full((5,), 0.5))
    assert [v.item() for v in seen] == [0.5, 1, 0.5, 1, 0.5]


def test_a_hook_on_the_surrogate_sees_every_step():
    node, seen = neuron.IFNode(step_mode="m"), []
    node.surrogate_function.register_forward_hook(lambda _, inputs, spike: seen.append(spike))
    assert node(rondo.tensor(X)).tolist() == [spike.tolist() for spike in seen]


def test_a_layer_is_one_dispatch_each_way():
    node, x, gradient = neuron.LIFNode(step_mode="m"), leaf(rondo, normal(32, 4, 64)), rondo.ones(32, 4, 64)

    @rondo.compile
    def step():
        spikes = node(x)
        node.reset()
        return spikes.detach(), rondo.autograd.grad(spikes, x, gradient)

    step()
    assert step.dispatches() == 2, step.describe()


def test_state_survives_between_compiled_and_eager_steps():
    theirs, x = SNN[torch].neuron.LIFNode(tau=5.0), X[0] * 2
    node, current = neuron.LIFNode(tau=5.0), rondo.tensor(x)
    step = rondo.compile(lambda: node(current))

    def expect(steps, spikes=None):
        for _ in range(steps):
            expected = theirs(torch.tensor(x).double())
        assert_close(node.v, theirs.v.numpy())
        assert spikes is None or spikes.tolist() == expected.tolist()

    for function in (step, step, lambda: node(current), step):
        expect(1, function())
    step.run(7)
    expect(7)
    assert step.dispatches() == 1, step.describe()
    for each in (node, theirs):
        each.reset()
    step.run(3)
    expect(3)


def counting_neuron():
    """And a compiled step, which adds one to the potential and returns it."""
    node = neuron.IFNode(v_threshold=100.0)
    step = rondo.compile(lambda: (node(rondo.ones(())), node.v)[1])
    assert [step().item() for _ in range(3)] == [1, 2, 3]
    return node, step


def test_a_compiled_step_sees_what_another_thread_did():
    node, step = counting_neuron()
    with ThreadPoolExecutor(1) as other:
        other.submit(node.reset).result()
        assert step().item() == 1
        for expected in (12, 23):
            other.submit(lambda: node(rondo.tensor(10.0))).result()
            assert step().item() == expected


def test_a_compiled_step_sees_a_new_reset_value():
    node, step = counting_neuron()
    node.set_reset_value("v", 50.0)
    assert step().item() == 4
    node.reset()
    assert step().item() == 51


def test_truncated_backpropagation_compiles():
    def losses(lib):
        node = SNN[lib].neuron.ParametricLIFNode(step_mode="m")
        optimizer = lib.optim.SGD(node.parameters(), lr=0.5)

        def train(x):
            loss = (node(x).mean() - 0.9) ** 2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            SNN[lib].functional.detach_net(node)
            return loss.detach()

        step = rondo.compile(train) if lib is rondo else train
        return [*(step(lib.tensor(normal(5, 8, seed=seed))) for seed in range(4)), node.w.detach(), node.v]

    assert_all_close(losses(rondo), losses(torch))


def test_a_gradient_is_never_cut_silently():
    node = neuron.IFNode()
    step = rondo.compile(node)
    step(leaf(rondo, X[0]))
    with pytest.raises(rondo.Error, match="'v' would pass between a compiled function and other code"):
        step(leaf(rondo, X[1]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda node: pickle.loads(pickle.dumps(node))])
def test_a_copy_has_a_state_of_its_own(duplicate):
    node, x = neuron.GIFNode(step_mode="m"), rondo.tensor(X)
    node(x)
    twin = duplicate(node)
    assert twin(x).tolist() == node(x).tolist()
    twin.reset()
    assert twin.v == 0.0 and node.v.shape == x.shape[1:]


def test_a_failed_step_leaves_the_state_alone():
    node = neuron.MultiLevelGIFNode(step_mode="m")
    node(rondo.tensor(X))
    before = node.v.tolist()
    with pytest.raises(rondo.Error, match="broadcast"):
        node(rondo.tensor(X), rondo.ones(11, 3))
    assert node.v.tolist() == before


def other_batch():
    node = neuron.IFNode()
    return node(rondo.ones(2, 3)), node(rondo.ones(1, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neuron.LIFNode(tau=1.0), "tau counts steps and must be above 1, but got 1.0"),
        (lambda: neuron.IFNode(step_mode="x"), "must be 's' or 'm', but got 'x'"),
        (lambda: neuron.IFNode(step_mode="m")(rondo.ones(0, 3)), r"T above 0, but got shape \[0, 3\]"),
        (lambda: neuron.RefractoryLIFNode(dt=0), "dt is 0, but must be above 0"),
        (lambda: neuron.GIFNode(refractory_period=-1), "the refractory period is -1"),
        (lambda: neuron.MultiLevelGIFNode(levels=0), "levels is 0"),
        (lambda: neuron.BaseNode()(rondo.ones(3)), "BaseNode does not define neuronal_charge"),
        (lambda: surrogate.ATan(alpha=0)(rondo.ones(3)), "alpha is 0"),
        (lambda: functional.lif_step(rondo.ones(3), rondo.ones(3), 2.0, 0.5), "name v_threshold"),
        *(
            (
                lambda kind=kind, shape=shape: kind(v_threshold=rondo.ones(shape), step_mode="m")(
                    rondo.ones(5, 1, 3)
                ),
                r"the threshold \[.*\] does not broadcast to one step's input \[1, 3\]",
            )
            for kind in (neuron.LIFNode, neuron.GIFNode)
            for shape in ((4,), (2, 3), (1, 1, 3))
        ),
        (other_batch, r"shape \[2, 3\], but got an input of shape \[1, 3\]; call reset_net"),
    ],
)
def test_errors(call, message):
    with pytest.raises((rondo.Error, ValueError, TypeError, NotImplementedError), match=message):
        call()


@pytest.mark.parametrize("dtype", [rondo.bool, rondo.uint8], ids=str)
def test_spikes_need_not_be_floats(dtype):
    spikes, weight = rondo.tensor([[1.0, 0], [1, 1], [0, 0], [1, 0]]), rondo.eye(2)
    assert functional.rate_decode(spikes.to(dtype)).tolist() == [0.75, 0.25]
    for function in (
        functional.phase_decode,
        functional.latency_decode,
        functional.readout,
        lambda s: functional.exponential_decode(s, 2),
        lambda s: functional.propagate(s, weight),
        lambda s: functional.spike_trace(s, 0.5),
        lambda s: functional.synapse_filter(s, 0.5),
        lambda s: functional.short_term_plasticity(s).amounts,
        lambda s: functional.stdp(s, s, 2, 3).change,
        lambda s: functional.hebbian(s, s, weight, 0.1),
    ):
        assert function(spikes.to(dtype)).tolist() == function(spikes).tolist()
