"""The layers, encoders, monitors and conversion of rondo.snn, against SpikingJelly's."""

from xml.etree import ElementTree

import numpy as np
import pytest
import rondo
import torch
from operations.harness import assert_all_close, assert_close
from rondo.snn import ann2snn, encoding, functional, layer, monitor, neuron, visualizing
from snn_twins import OURS, THEIRS, normal, spikes, twins

pytestmark = pytest.mark.usefixtures("one_device")


def values_and_gradients(lib, net, x):
    x = x.detach().requires_grad_()
    y = net(x)
    weights = lib.arange(y.numel()).reshape(y.shape) % 7 / 4 - 0.5
    return [y.detach(), *lib.autograd.grad((y * weights).sum(), [x, *net.parameters()])]


def cnn(s):
    return s.nn.Sequential(
        *(s.layer.Conv2d(2, 4, 3, padding=1, bias=False), s.layer.BatchNorm2d(4), s.neuron.IFNode()),
        *(
            s.layer.MaxPool2d(2),
            s.layer.ConvTranspose2d(4, 4, 3),
            s.layer.GroupNorm(2, 4),
            s.layer.AvgPool2d(2),
        ),
        *(s.layer.AdaptiveAvgPool2d(2), s.layer.Flatten(), s.layer.Linear(16, 11), s.layer.VotingLayer(5)),
    )


def signals(s):
    return s.nn.Sequential(
        *(s.layer.Conv1d(2, 3, 3, bias=False), s.layer.BatchNorm1d(3), s.layer.MaxPool1d(2)),
        *(s.layer.ConvTranspose1d(3, 2, 3), s.layer.AvgPool1d(2), s.layer.AdaptiveAvgPool1d(2)),
    )


def stepped(s):
    return s.nn.Linear(5, 5), s.neuron.LIFNode(v_threshold=0.3)


IMAGES, ROWS = normal(3, 2, 2, 8, 8), normal(4, 3, 5)
NETWORKS = {
    "cnn": (cnn, IMAGES),
    "signals": (signals, normal(3, 2, 2, 14)),
    "tdbn1": (lambda s: s.layer.ThresholdDependentBatchNorm1d(0.7, 0.5, 5, momentum=None), ROWS),
    "tdbn2": (lambda s: s.layer.ThresholdDependentBatchNorm2d(1.0, 0.5, 2), IMAGES),
    "tebn1": (lambda s: s.layer.TemporalEffectiveBatchNorm1d(4, 5, track_running_stats=False), ROWS),
    "tebn2": (lambda s: s.layer.TemporalEffectiveBatchNorm2d(3, 2), IMAGES),
    "filter": (lambda s: s.layer.SynapseFilter(5.0), spikes(9, 4)),
    "learnt_filter": (lambda s: s.layer.SynapseFilter(5.0, learnable=True), spikes(9, 4)),
    "attention": (lambda s: s.layer.SpikingSelfAttention(8, 2, v_threshold=0.2), normal(3, 2, 8, 9)),
    "multi_step": (lambda s: s.layer.MultiStepContainer(*stepped(s)), ROWS),
    "seq_to_ann": (lambda s: s.layer.SeqToANNContainer(s.layer.BatchNorm1d(5), s.nn.Tanh()), ROWS),
    "step_mode": (lambda s: s.layer.StepModeContainer(True, "s", *stepped(s)), ROWS),
    "recurrent": (lambda s: s.layer.LinearRecurrentContainer(s.neuron.IFNode(0.3), 5, 5), ROWS),
    "self_recurrent": (
        lambda s: s.layer.ElementWiseRecurrentContainer(s.neuron.IFNode(), lambda y, x: x - y),
        ROWS,
    ),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_train_and_evaluate_as_spikingjellys(name, compiled):
    build, x = NETWORKS[name]
    ours, theirs = twins(build)

    def run(s, net, x):
        results = values_and_gradients(s.lib, net, x)
        s.functional.reset_net(net)
        return results

    ours_run = (rondo.compile if compiled else lambda f: f)(lambda x: run(OURS, ours, x))
    OURS.functional.set_step_mode(ours, "m")
    THEIRS.functional.set_step_mode(theirs, "m")
    for training in (True, True, False):
        ours.train(training), theirs.train(training)
        assert_all_close(ours_run(rondo.tensor(x)), run(THEIRS, theirs, torch.tensor(x).double()))
    assert_all_close(ours.buffers(), theirs.buffers())


@pytest.mark.parametrize(
    ("kind", "x"), [("BatchNormThroughTime1d", normal(4, 9, 5)), ("BatchNormThroughTime2d", IMAGES)]
)
def test_each_step_has_its_own_batch_norm(kind, x):
    ours, theirs = (getattr(s.layer, kind)(len(x), x.shape[2], step_mode="m") for s in (OURS, THEIRS))
    for training in (True, False):
        y, of_x, *of_weights = values_and_gradients(
            torch, theirs.double().train(training), torch.tensor(x).double()
        )
        assert_all_close(
            values_and_gradients(rondo, ours.train(training), rondo.tensor(x)),
            [y, of_x, torch.cat(of_weights)],
        )
        theirs.reset()
    with pytest.raises(ValueError, match=f"expected \\[{len(x)}, N"):
        ours(rondo.tensor(x[:2]))


@pytest.mark.parametrize(
    "build", [lambda: layer.SynapseFilter(4.0), layer.ShortTermPlasticity, layer.Dropout]
)
def test_compiled_single_steps_continue_a_sequence(build):
    net, x = build(), rondo.tensor(spikes(8, 30))
    rondo.manual_seed(1)
    net.step_mode = "m"
    whole = net(x)
    net.reset()
    rondo.manual_seed(1)
    start = net(x[:3])
    net.step_mode = "s"
    step = rondo.compile(net)
    assert_close(rondo.cat([start, rondo.stack([step(each) for each in x[3:]])]), whole.numpy())
    with pytest.raises(rondo.Error, match="reset_net"):
        net(x[0, :1])


def test_dropout_draws_again_after_a_reset_and_keeps_the_mean():
    rondo.manual_seed(0)
    net, x = layer.Dropout2d(0.25, "m"), rondo.ones(2, 40, 50, 2, 2)
    run = rondo.compile(lambda: (net(x), net.reset())[0])
    first, second = run().numpy(), run().numpy()
    assert (first == first[:1, :, :, :1, :1]).all() and (first != second).any()
    assert first.mean() == pytest.approx(1, abs=0.06)
    assert (net.eval()(x) == 1).all()


def test_each_result_of_a_layer_gets_its_steps_back():
    ours, theirs = (s.layer.MaxPool2d(2, return_indices=True, step_mode="m") for s in (OURS, THEIRS))
    expected = theirs(torch.tensor(IMAGES))
    in_turn = layer.MultiStepContainer(rondo.nn.MaxPool2d(2, return_indices=True))
    for net in (ours, in_turn):
        for found, wanted in zip(net(rondo.tensor(IMAGES)), expected, strict=True):
            np.testing.assert_array_equal(found.numpy(), wanted.numpy())


def test_event_linear_is_a_transposed_linear():
    net, dense = layer.EventLinear(9, 4), torch.nn.Linear(9, 4).double()
    net.load_state_dict({"weight": dense.weight.numpy(force=True).T, "bias": dense.bias.numpy(force=True)})
    y, of_x, of_weight, of_bias = values_and_gradients(torch, dense, torch.tensor(spikes(3, 2, 9)).double())
    assert_all_close(
        values_and_gradients(rondo, net, rondo.tensor(spikes(3, 2, 9))), [y, of_x, of_weight.T, of_bias]
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda e: e.LatencyEncoder(6),
        lambda e: e.LatencyEncoder(6, "log"),
        lambda e: e.WeightedPhaseEncoder(6),
    ],
)
def test_encoders_give_spikingjellys_spikes_over_and_over(build):
    x = np.append(np.random.default_rng(0).random(99, np.float32) ** 3 * 0.98, np.float32(0))
    ours, theirs = build(encoding), build(THEIRS.encoding)
    expected = np.stack([theirs(torch.tensor(x)) for _ in range(14)])
    step = rondo.compile(ours)
    np.testing.assert_array_equal([step(rondo.tensor(x)).numpy() for _ in range(9)], expected[:9])
    ours.step_mode = "m"
    np.testing.assert_array_equal(ours(rondo.zeros(5, 100)).numpy(), expected[9:])


def test_a_periodic_encoder_repeats_its_train():
    encoder = encoding.PeriodicEncoder(rondo.tensor([1.0, 0.0, 0.0]))
    assert [encoder().item() for _ in range(5)] == [1, 0, 0, 1, 0]


def test_random_encoders_fire_at_their_rates_and_draw_on_each_replay():
    rondo.manual_seed(0)
    x = rondo.tensor([0.0, 0.1, 0.7, 1.0])
    poisson = rondo.compile(lambda: encoding.PoissonEncoder("m")(functional.repeat_in_time(x, 10000)))
    assert (poisson() != poisson()).any()
    rates = poisson().mean(0).numpy()
    assert (rates[0], rates[3]) == (0, 1)
    np.testing.assert_allclose(rates, x.numpy(), atol=0.02)
    rates = functional.continuous_to_spikes(x.requires_grad_(), 10000).mean(0)
    rates.sum().backward()
    p = x.sigmoid().numpy()
    np.testing.assert_allclose(rates.numpy(), p, atol=0.02)
    np.testing.assert_allclose(x.grad.numpy(), p * (1 - p), rtol=1e-3)


def test_phase_decoding_tells_trains_of_one_rate_apart():
    trains = rondo.eye(4)
    assert functional.rate_decode(trains).tolist() == [0.25] * 4
    assert functional.phase_decode(trains).tolist() == [0.5, 0.25, 0.125, 0.0625]
    x = rondo.tensor([0, 2**-24, 0.3125, 1 - 2**-24, 7, -1, float("nan")])
    decoded = functional.phase_decode(functional.phase_encode(x, 24))
    assert decoded.tolist() == [0, 2**-24, 0.3125, 1 - 2**-24, 1 - 2**-24, 0, 0]


def test_long_trains_do_not_overflow(device):
    ones = rondo.ones(5000, 2)
    np.testing.assert_allclose(functional.exponential_decode(ones, 2).numpy(), 1, rtol=1e-5)
    x = np.array([1, 1e-3, 1e-30, 0], np.float32)
    times = functional.latency_encode(rondo.tensor(x), 200, "log").numpy().T.nonzero()[1]
    assert times.tolist() == np.round(199 - np.log(np.expm1(199.0) * x.astype(float) + 1)).tolist()


def test_monitors_record_what_spikingjellys_do():
    def watch(s, net):
        s.functional.set_step_mode(net, "m")
        kinds = ("InputMonitor", "OutputMonitor", "GradInputMonitor", "GradOutputMonitor")
        monitors = [getattr(s.monitor, kind)(net, s.neuron.LIFNode) for kind in kinds]
        monitors.append(s.monitor.AttributeMonitor("v", False, net, s.neuron.LIFNode))
        net(s.lib.tensor(ROWS).to(net[0].weight.dtype)).sum().backward()
        assert all(each.monitored_layers == ["1", "3"] for each in monitors)
        return [x for each in monitors for x in [*each.records, *each["3"]]]

    ours, theirs = twins(lambda s: s.nn.Sequential(*stepped(s), *stepped(s)))
    assert_all_close(watch(OURS, ours), watch(THEIRS, theirs))


def test_a_compiled_function_returns_its_records_until_the_monitor_stops():
    net = neuron.IFNode()
    with monitor.OutputMonitor(net) as fired:

        @rondo.compile
        def step():
            net(rondo.full((1,), 0.5))
            records = fired.records
            fired.clear_recorded_data()
            return records

        assert [step()[0].item() for _ in range(4)] == [0, 1, 0, 1]
        fired.disable()
        assert step() == []
    assert not net._forward_hooks


def test_a_raster_has_a_mark_for_each_spike_and_keeps_text_as_text(tmp_path):
    def parts(plot):
        root = ElementTree.fromstring(plot.svg)
        return root.find("*[@id='spikes']").get("d").split("M")[1:], [each.text for each in root]

    plot = visualizing.plot_1d_spikes(rondo.tensor([[1, 0], [0, 0], [0, 0], [0, 1]]), "<b> & τ")
    marks, texts = parts(plot)
    assert marks == ["144.0 52.0v128.0", "624.0 212.0v128.0"] and "<b> & τ" in texts
    plot.savefig(tmp_path / "raster.svg")
    assert (tmp_path / "raster.svg").read_text("utf-8") == plot._repr_svg_()
    assert len(parts(visualizing.plot_1d_spikes(np.ones((50000, 1))))[0]) == 640
    with pytest.raises(ValueError, match="must end in .svg"):
        plot.savefig(tmp_path / "raster.png")


def ann(s):
    nn = s.nn
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(36, 12), nn.ReLU(), nn.Dropout(), nn.Linear(12, 3)),
    )


@pytest.mark.parametrize("mode", ["max", "99.5%", 0.9])
def test_a_converted_network_approaches_the_original(mode):
    ours, theirs = twins(ann)
    batches = [normal(8, 2, 8, 8, seed=seed) for seed in range(3)]
    ours(rondo.tensor(batches[0])), theirs(torch.tensor(batches[0]).double())  # For running statistics.
    snn = ann2snn.Converter(ann2snn.RateCodingRecipe([(rondo.tensor(x), 0) for x in batches], mode)).convert(
        ours
    )
    assert ours.training and not any(
        isinstance(each, rondo.nn.ReLU | rondo.nn.BatchNorm2d) for each in snn.modules()
    )

    for index in (2, 6):
        scale = None
        for x in batches:
            activations = theirs.eval()[: index + 1](torch.tensor(x).double()).numpy(force=True)
            top = (
                np.percentile(activations, 99.5)
                if mode == "99.5%"
                else activations.max() * (1 if mode == "max" else mode)
            )
            scale = top if scale is None else 0.9 * scale + 0.1 * top
        assert snn[index].scaler1.scale.item() == pytest.approx(scale, rel=1e-5)
    x = rondo.tensor(batches[0] / 2)
    functional.set_step_mode(snn, "m")
    with rondo.no_grad():
        outputs, expected = snn(functional.repeat_in_time(x, 200)), ours.eval()(x)
    early, late = ((outputs[:steps].mean(0) - expected).norm() / expected.norm() for steps in (10, 200))
    assert late < 0.03 and late < early / 5


def convert(*modules, batches=1):
    recipe = ann2snn.RateCodingRecipe([-rondo.ones(2)] * batches)
    return ann2snn.Converter(recipe).convert(rondo.nn.Sequential(*modules))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: functional.propagate(x, x), r"\[sources, targets\], got \[3, 4\] and \[3, 4\]"),
        (lambda x: functional.propagate(x, x.T, x[0]), "a bias"),
        (lambda x: functional.rate_decode(x[:0]), "has no steps"),
        (lambda x: functional.rate_decode(x, 0), "at least one step"),
        (lambda x: functional.exponential_decode(x, 0), "must be positive"),
        (lambda x: functional.phase_encode(x, 25), "from 1 to 24"),
        (lambda x: functional.readout(x, "median"), "'mean', 'max', 'sum'"),
        (lambda x: functional.spike_trace(x, 0.5, x), "the state does not broadcast"),
        (lambda x: functional.spiking_attention(x, x.T, x), r"\[..., keys, width\]"),
        (lambda x: functional.stdp(x, x[:2], 2, 2), "the same leading axes"),
        (lambda x: functional.stdp(x, x, 0, 2), "tau_pre is 0"),
        (lambda x: functional.hebbian(x, x, x, 1), "a weight"),
        (lambda x: layer.Conv2d(1, 1, 1, step_mode="m")(x[None, None]), "of 5 axes"),
        (lambda x: functional.hybrid_blend(x, x, x.T), "hybrid_blend: shapes"),
        (
            lambda x: functional.spiking_attention(*[x[..., None]] * 2, x[:2, :, None]),
            "spiking_attention: shapes",
        ),
        (lambda x: functional.multi_step_forward(x[:0], rondo.relu), "with a step"),
        (lambda x: functional.seq_to_ann_forward(x, rondo.sum), "must keep the batch axis"),
        (lambda x: layer.ShortTermPlasticity(2.0), "utilization is 2.0"),
        (lambda x: layer.ShortTermPlasticity(tau_depression=-1), "tau_depression is -1"),
        (lambda x: encoding.PeriodicEncoder(x.sum()), "without axes"),
        (lambda x: monitor.OutputMonitor(neuron.IFNode())["v"], "but not 'v'"),
        (lambda x: layer.VotingLayer(5)(x), "groups of 5"),
        (lambda x: layer.MultiStepContainer(neuron.IFNode(step_mode="m")), "must be in step_mode 's'"),
        (lambda x: encoding.LatencyEncoder(4)(), "needs an input"),
        (lambda x: visualizing.plot_1d_spikes(x[0]), r"expected \[steps, neurons\]"),
        (lambda x: ann2snn.RateCodingRecipe([], "200%"), "mode is '200%'"),
        (lambda x: convert(*[rondo.nn.ReLU()] * 2), "runs 2 times"),
        (lambda x: convert(rondo.nn.ReLU()), "a scale of 0"),
        (lambda x: convert(rondo.nn.ReLU(), batches=0), "dataloader is empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((rondo.Error, ValueError, KeyError), match=message):
        call(rondo.ones(3, 4))


def test_each_step_is_stacked_as_it_was_when_it_ended():
    total = rondo.zeros(1)
    assert rondo.snn.functional.multi_step_forward(rondo.ones(3, 1), total.add_).tolist() == [[1], [2], [3]]
