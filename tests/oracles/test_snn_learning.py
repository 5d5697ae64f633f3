"""Learners against SpikingJelly's and against formulas."""

import numpy as np
import pytest
import rondo
import torch
from operations.harness import assert_close
from rondo.snn import functional, layer, learning, neuron
from snn_twins import OURS, THEIRS, spikes, twins

pytestmark = pytest.mark.usefixtures("one_device")

SYNAPSES = {
    "linear": (lambda s: s.layer.Linear(7, 4), (3, 7)),
    "conv1d": (lambda s: s.layer.Conv1d(2, 3, 3, stride=2, padding=1, padding_mode="circular"), (2, 2, 9)),
    "conv2d": (lambda s: s.layer.Conv2d(2, 3, (2, 3), padding=(1, 0)), (2, 2, 5, 6)),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("step_mode", "sm")
@pytest.mark.parametrize("name", SYNAPSES)
def test_stdp_trains_as_spikingjellys(name, step_mode, compiled):
    build, shape = SYNAPSES[name]

    def trainer(s, net):
        s.functional.set_step_mode(net, step_mode)
        learner = s.learning.STDPLearner(step_mode, *net, 3.0, 5.0, lambda w: w.clamp(0, 1), lambda w: 1 - w)
        optimizer = s.lib.optim.SGD([net[0].weight], lr=0.01)

        def train(x):
            with s.lib.no_grad():
                for each in x if step_mode == "s" else [x]:
                    net(each)
            optimizer.zero_grad()
            learner.step(scale=0.5)
            optimizer.step()

        return train

    ours, theirs = twins(lambda s: s.nn.Sequential(build(s), s.neuron.IFNode(0.5)))
    before = ours[0].weight.numpy()
    our_step, their_step = trainer(OURS, ours), trainer(THEIRS, theirs)
    our_step = rondo.compile(our_step) if compiled else our_step
    for x in spikes(4, 2, *shape):
        our_step(rondo.tensor(x)), their_step(torch.tensor(x).double())
        assert_close(ours[0].weight, theirs[0].weight.numpy(force=True))
    assert np.abs(ours[0].weight.numpy() - before).max() > 0.01


def test_the_order_of_two_spikes_decides_the_sign(device):
    first, second = rondo.eye(6)[:, 1:2], rondo.eye(6)[:, 4:5]
    assert functional.stdp(first, second, 10, 5, 0.5, 0.25).change.item() == pytest.approx(
        0.5 * np.exp(-3 / 10)
    )
    assert functional.stdp(second, first, 10, 5, 0.5, 0.25).change.item() == pytest.approx(
        -0.25 * np.exp(-3 / 5)
    )


@pytest.mark.parametrize("dtype", [rondo.float16, rondo.bfloat16])
def test_a_change_is_not_rounded_to_the_type_of_the_spikes(dtype):
    pre, post = rondo.tensor(spikes(40, 7)), rondo.tensor(spikes(40, 5, seed=1))
    for rule in (
        lambda pre, post: functional.stdp(pre, post, 500, 300, 1e-9, 1e-9).change,
        lambda pre, post: functional.hebbian(pre, post, pre.new_zeros(5, 7), 1e-9),
    ):
        change = rule(pre.to(dtype), post.to(dtype))
        assert change.dtype == rondo.float32
        assert_close(change * 1e9, rule(pre, post).numpy() * 1e9)


def test_a_replayed_network_of_event_synapses_learns_without_the_host():
    synapse, neurons = layer.EventLinear(6, 3, bias=False), neuron.IFNode()
    learner = learning.STDPLearner(
        "s", synapse, neurons, 4, 9, lambda w: 0.01, lambda w: 0.02, exponential=True
    )
    rondo.nn.init.constant_(synapse.weight, 0.23)
    x = rondo.tensor([1.0, 0, 1, 0, 0, 0])

    @rondo.compile
    @rondo.no_grad()
    def step():
        neurons(synapse(x))
        synapse.weight.add_(learner.step(on_grad=False))

    step()
    step.run(19)
    w, v, pre_trace, post_trace = 0.23, 0, 0, 0
    for _ in range(20):
        fired = v + 2 * w >= 1
        v = 0 if fired else v + 2 * w
        pre_trace, post_trace = pre_trace * np.exp(-1 / 4) + 1, post_trace * np.exp(-1 / 9) + fired
        w += 0.02 * fired * pre_trace - 0.01 * post_trace
    assert_close(synapse.weight, np.where(x.numpy()[:, None] * np.ones(3), w, 0.23))


def test_a_hebbian_learner_averages_what_it_recorded():
    synapse, neurons = layer.Linear(5, 3), neuron.IFNode(0.2, step_mode="m")
    learner = learning.HebbianLearner("m", synapse, neurons, lr=0.5, decay=0.1)
    pre = spikes(6, 2, 5)
    post = rondo.cat([neurons(synapse(rondo.tensor(part))) for part in (pre[:2], pre[2:])]).numpy()
    expected = 0.5 * np.einsum("tbo,tbi->oi", post, pre) / 12 - 0.1 * synapse.weight.numpy()
    assert_close(learner.step(on_grad=False), expected)
    assert learner.step() is None and synapse.weight.grad is None
    synapse(rondo.tensor(pre))
    with pytest.raises(RuntimeError, match="the synapse has run 1 times, but its neurons 0"):
        learner.step()
    learner.close()
    with pytest.raises(RuntimeError, match="closed"):
        learner.step()


def test_a_learner_does_not_mistake_samples_for_steps():
    synapse, neurons = layer.Linear(4, 3), neuron.IFNode()
    learner = learning.STDPLearner("m", synapse, neurons, 2, 2)
    neurons(synapse(rondo.ones(2, 4)))
    with pytest.raises(ValueError, match="step_mode 'm', but its neurons are not"):
        learner.step()
    learner.step_mode = "s"
    neurons.reset()
    neurons(synapse(rondo.ones(1, 4)))
    with pytest.raises(ValueError, match=r"shapes \[\(1, 4\), \(2, 4\)\]"):
        learner.step()
