"""Optimisers, schedules, clipping and loss scaling against PyTorch, eager and compiled."""

import math

import numpy as np
import pytest
import rondo
import torch
from rondo import optim

pytestmark = [pytest.mark.usefixtures("one_device"), pytest.mark.filterwarnings("ignore::UserWarning")]
both_ways = pytest.mark.parametrize("wrap", [lambda step: step, rondo.compile], ids=["eager", "compiled"])


def make_params(lib):
    random = np.random.default_rng(0)
    shapes = [(7, 5), (5,), (), (3,)]  # The last never gets a gradient.
    return [lib.nn.Parameter(lib.tensor(random.standard_normal(shape, np.float32))) for shape in shapes]


def make_optimizer(lib, expression, params):
    groups = [{"params": params[:1], "name": "matrix"}, {"params": params[1:], "lr": 0.03}]
    return eval(expression, {"p": groups, **vars(lib.optim)})


def loss_of(params, x):
    """It is bounded, so that ascent does not diverge."""
    return ((x @ params[0] + params[1]).tanh() * params[2].tanh() - 0.3).square().sum() / 4


def batch(lib, i):
    return lib.tensor(np.random.default_rng(i).standard_normal((4, 7), np.float32))


def plain_step(params, optimizer):
    def step(x):
        optimizer.zero_grad()
        loss_of(params, x).backward()
        optimizer.step()

    return step


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=2e-5, atol=2e-6)


def for_torch(value):
    if isinstance(value, dict):
        return {key: for_torch(item) for key, item in value.items()}
    return torch.from_numpy(value.numpy()) if isinstance(value, rondo.Tensor) else value


OPTIMIZERS = [
    "SGD(p)",
    "SGD(p, 0.01, momentum=0.9, weight_decay=0.1, nesterov=True)",
    "SGD(p, 0.01, momentum=0.8, dampening=0.3, maximize=True)",
    "Adam(p)",
    "Adam(p, 0.01, (0.5, 0.9), 1e-3, 0.1, amsgrad=True, maximize=True)",
    "AdamW(p)",
    "AdamW(p, 0.02, weight_decay=0.3, amsgrad=True, fused=True)",
]


@both_ways
@pytest.mark.parametrize("expression", OPTIMIZERS)
def test_trajectories_match_with_a_rate_set_by_hand(expression, wrap):
    results = []
    for lib in (rondo, torch):
        params = make_params(lib)
        optimizer = make_optimizer(lib, expression, params)
        step = wrap(plain_step(params, optimizer)) if lib is rondo else plain_step(params, optimizer)
        for i in range(12):
            if i == 6:
                optimizer.param_groups[1]["lr"] *= 0.25
                optimizer.param_groups[0]["weight_decay"] = 0.2
            step(batch(lib, i))
        results.append(params)
    assert_same(*results)


@both_ways
@pytest.mark.parametrize(
    "expression",
    [
        "RMSprop(p)",
        "RMSprop(p, 0.01, 0.9, 1e-3, 0.1, momentum=0.5, centered=True, maximize=True)",
        "Adagrad(p)",
        "Adagrad(p, 0.1, 0.2, 0.1, initial_accumulator_value=0.5)",
        "Adadelta(p)",
        "Adadelta(p, 0.5, 0.7, 1e-3, 0.1)",
    ],
)
def test_composed_optimizers_follow_a_schedule_and_resume_from_pytorchs_state(expression, wrap):
    ours, theirs = make_params(rondo), make_params(torch)
    optimizer, peer = make_optimizer(rondo, expression, ours), make_optimizer(torch, expression, theirs)
    schedules = optim.lr_scheduler.StepLR(optimizer, 2, 0.5), torch.optim.lr_scheduler.StepLR(peer, 2, 0.5)
    step = wrap(plain_step(ours, optimizer))
    for i in range(8):
        if i == 5:
            for memory in optimizer.state.values():
                for value in memory.values():
                    value.zero_()
            optimizer.load_state_dict(peer.state_dict())
        step(batch(rondo, i))
        plain_step(theirs, peer)(batch(torch, i))
        for schedule in schedules:
            schedule.step()
    assert_same(ours, theirs)


@pytest.mark.parametrize("expression", OPTIMIZERS)
def test_state_moves_both_ways(expression):
    def run(libraries):
        params, state = make_params(torch), None
        for leg, lib in enumerate(libraries):
            params = [lib.nn.Parameter(lib.tensor(p.detach().numpy())) for p in params]
            optimizer = make_optimizer(lib, expression, params)
            if state is None:
                optimizer.param_groups[0]["lr"] = 0.005
            else:
                optimizer.load_state_dict(for_torch(state))
            for i in range(3):
                plain_step(params, optimizer)(batch(lib, 3 * leg + i))
            state = optimizer.state_dict()
        return params, state

    (ours, our_state), (theirs, their_state) = run([rondo, torch, rondo]), run([torch] * 3)
    assert_same(ours, theirs)
    assert our_state["param_groups"] == their_state["param_groups"]
    assert our_state["state"].keys() == their_state["state"].keys()
    for index, memory in their_state["state"].items():
        assert_same([our_state["state"][index][name] for name in memory], memory.values())


@both_ways
def test_a_loss_a_closure_and_a_late_group(wrap):
    ours, theirs = make_params(rondo), make_params(torch)
    optimizer, peer = optim.AdamW(ours[:2], 0.01), torch.optim.AdamW(theirs[:2], 0.01)
    step = wrap(lambda x: optimizer.step(loss_of(ours, x)).detach())
    for i in range(6):
        if i == 3:
            optimizer.add_param_group({"params": ours[2], "betas": (0.5, 0.6)})
            peer.add_param_group({"params": theirs[2], "betas": (0.5, 0.6)})
        step(batch(rondo, i))
        plain_step(theirs, peer)(batch(torch, i))
    assert all(parameter.grad is None for parameter in ours)
    assert optimizer.step(lambda: loss_of(ours, batch(rondo, 9)).backward() or "loss") == "loss"
    plain_step(theirs, peer)(batch(torch, 9))
    assert_same(ours, theirs)
    assert [optimizer.state[p]["step"].item() for p in ours[:3]] == [7, 7, 4]


SCHEDULES = [
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [7, 0, 2, 7], 0.5)",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o, 0.25, 9)",
    "LinearLR(o, 0.1, 0.8, 11)",
    "CosineAnnealingLR(o, 30, 1e-3)",
    "CosineAnnealingWarmRestarts(o, 4)",
    "CosineAnnealingWarmRestarts(o, 2, 3, 1e-3)",
    "OneCycleLR(o, [0.1, 0.2], 25)",
    "OneCycleLR(o, 0.1, epochs=5, steps_per_epoch=5, anneal_strategy='linear', three_phase=True)",
    "LambdaLR(o, [lambda t: 0.9**t, lambda t: 1 / (1 + t)])",
    "SequentialLR(o, [LinearLR(o, 0.1, 1, 4), CosineAnnealingLR(o, 14, 1e-3), StepLR(o, 2)], [4, 16])",
]


def make_schedule(lib, expression, optimizer):
    return eval(expression, {"o": optimizer, **vars(lib.optim.lr_scheduler)})


def settings(optimizer):
    return [
        [group["lr"], group.get("momentum") or group.get("betas", [0])[0]] for group in optimizer.param_groups
    ]


def schedule_trajectory(lib, expression, wrap, optimizer="Adam(p, 0.1)", meddle=False):
    optimizer = make_optimizer(lib, optimizer, make_params(lib))
    schedules = make_schedule(lib, f"[{expression}]", optimizer)

    def advance():
        for schedule in schedules:
            schedule.step()

    step = wrap(advance) if lib is rondo else advance
    trajectory = [settings(optimizer)]
    for i in range(24):
        if meddle and i == 7:
            optimizer.param_groups[0]["lr"] = 0.4
        step()
        trajectory.append(settings(optimizer))
        assert schedules[-1].get_last_lr() == [group["lr"] for group in optimizer.param_groups]
        assert schedules[-1].last_epoch == i + 1
    return trajectory


@both_ways
@pytest.mark.parametrize(
    ("expression", "options"),
    [
        *((expression, {"meddle": meddle}) for expression in SCHEDULES for meddle in (False, True)),
        ("CosineAnnealingLR(o, 5, 1e-3)", {}),
        ("LinearLR(o), ExponentialLR(o, 0.9), StepLR(o, 5, 0.5)", {}),
        ("OneCycleLR(o, 0.1, 24)", {"optimizer": "SGD(p)"}),
    ],
)
def test_schedules_match(expression, options, wrap):
    ours, theirs = (schedule_trajectory(lib, expression, wrap, **options) for lib in (rondo, torch))
    tolerance = {"rtol": 1e-5, "atol": 1e-8} if wrap is rondo.compile else {"rtol": 1e-11, "atol": 1e-15}
    np.testing.assert_allclose(ours, theirs, **tolerance)


@pytest.mark.parametrize("source", [rondo, torch], ids=lambda lib: lib.__name__)
@pytest.mark.parametrize("expression", SCHEDULES)
def test_a_schedule_resumes(expression, source):
    runs = []
    for lib in (source, rondo):
        optimizer = make_optimizer(lib, "Adam(p, 0.1)", make_params(lib))
        runs.append((optimizer, make_schedule(lib, expression, optimizer)))
    for _ in range(9):
        runs[0][1].step()
    for saved, fresh in zip(*runs, strict=True):
        fresh.load_state_dict(saved.state_dict())
    for _ in range(10):
        for _, schedule in runs:
            schedule.step()
        np.testing.assert_allclose(
            *(settings(optimizer) for optimizer, _ in runs), rtol=0 if source is rondo else 1e-11
        )


def test_warm_restarts_take_fractional_epochs():
    rates = []
    for lib in (rondo, torch):
        optimizer = make_optimizer(lib, "SGD(p)", make_params(lib))
        schedule = make_schedule(lib, "CosineAnnealingWarmRestarts(o, 2, 2)", optimizer)
        rates.append([schedule.step(i * 0.7) or schedule.get_last_lr() for i in range(20)])
    np.testing.assert_allclose(*rates, rtol=1e-11)


@both_ways
@pytest.mark.parametrize(
    "options", ["'min', 0.5, 1, cooldown=2, min_lr=[0.02, 0]", "'max', 0.1, 0, 0.3, 'abs', eps=1e-4"]
)
def test_plateaus_match(options, wrap):
    trajectories = []
    for lib in (rondo, torch):
        optimizer = make_optimizer(lib, "SGD(p, 0.1)", make_params(lib))
        schedule = make_schedule(lib, f"ReduceLROnPlateau(o, {options})", optimizer)
        step = wrap(schedule.step) if lib is rondo else schedule.step
        trajectories.append([])
        for metric in [5, 4, 4, 4.2, math.nan, 3, 6, 6.1, 3, 3, 3, 3, 2, 2, 2, 2, 2, 2]:
            step(lib.tensor(float(metric)))
            schedule.load_state_dict(schedule.state_dict())
            trajectories[-1].append([*schedule.get_last_lr(), schedule.best, schedule.num_bad_epochs])
    np.testing.assert_allclose(*trajectories, rtol=1e-6)


@both_ways
@pytest.mark.parametrize(
    "clip", ["norm_(p, 0.5)", "norm_(p, 0.5, 3)", "norm_(p, 0.2, math.inf)", "value_(p, 0.1)"]
)
def test_a_whole_step_matches_with_scaling_clipping_and_a_schedule(clip, wrap):
    def run(lib):
        params = make_params(lib)
        optimizer = make_optimizer(lib, "AdamW(p, 0.02, eps=0.01)", params)
        schedule = make_schedule(lib, "OneCycleLR(o, 0.05, 12)", optimizer)
        scaler = lib.amp.GradScaler("cpu", init_scale=256, growth_interval=3)

        def step(x, spoiler):
            optimizer.zero_grad()
            scaler.scale(loss_of(params, x) * spoiler).backward()
            scaler.unscale_(optimizer)
            eval("lib.nn.utils.clip_grad_" + clip, {"lib": lib, "p": params, "math": math})
            scaler.step(optimizer)
            scaler.update()
            schedule.step()

        step = wrap(step) if lib is rondo else step
        states = []
        for i in range(11):
            step(batch(lib, i), lib.tensor({0: math.inf, 5: math.nan}.get(i, 1.0)))
            states.append(scaler.state_dict())
        return params, states

    (ours, our_states), (theirs, their_states) = run(rondo), run(torch)
    assert_same(ours, theirs)
    assert our_states == their_states


class SignDescent(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 1.0})

    @rondo.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                memory = self.state[parameter]
                if not memory:
                    memory["seen"] = rondo.zeros_like(parameter)
                memory["seen"].add_(parameter.grad)
                parameter.sub_(group["lr"] * parameter.grad.sign())


def test_an_optimiser_in_python_takes_schedules_and_compiles():
    w = rondo.nn.Parameter(rondo.zeros(()))
    optimizer = SignDescent([w])
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def step():
        optimizer.zero_grad()
        (3 * w).backward()
        optimizer.step()
        schedule.step()

    with pytest.raises(RuntimeError, match="take one step without compiling first"):
        rondo.compile(step)()
    step()
    compiled = rondo.compile(step)
    compiled()
    compiled()
    assert w.item() == pytest.approx(-1.75)
    other = SignDescent([w])
    other.load_state_dict(optimizer.state_dict())
    assert (other.state[w]["seen"].item(), other.param_groups[0]["lr"]) == (9, pytest.approx(0.125))


class Halving(optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        return [lr / 2**self.last_epoch for lr in self.base_lrs]


def test_what_a_replay_would_freeze_is_refused():
    optimizer = optim.SGD(make_params(rondo), 1.0)
    halving = Halving(optimizer)
    halving.step()
    assert optimizer.param_groups[0]["lr"] == 0.5
    for function, text in [
        (halving.step, "step it outside the compiled function"),
        (optim.lr_scheduler.LambdaLR(optimizer, lambda t: min(1, t / 9)).step, "needs the epoch as a number"),
        (lambda: optimizer.param_groups[0].update(lr=0.1), "every replay would repeat that number"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            rondo.compile(function)()


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("SGD([])", "no parameters"),
        ("SGD(p[0]['params'][0])", "iterable of tensors"),
        ("SGD(set(p[1]['params']))", "need an order"),
        ("SGD(p + p)", "given twice"),
        ("[(o.param_groups[1]['params'].pop(), o.step()) for o in [SGD(p)]]", "cannot be edited"),
        ("SGD(p, nesterov=True)", "needs momentum"),
        ("Adam(p, betas=(0.9, 1))", "beta2 is 1"),
        ("Adam(p, p[1]['params'][1])", "lr must be a number"),
        ("AdamW(p, differentiable=True)", "cannot be differentiable"),
        ("SGD(p).load_state_dict(Adam(p).state_dict())", "another optimiser's"),
        ("lr_scheduler.StepLR(SGD(p), 0)", "step_size is 0"),
        ("lr_scheduler.StepLR(SGD(p), 1, last_epoch=3)", "no initial_lr"),
        ("lr_scheduler.OneCycleLR(SGD(p), [1, 2, 3], 9)", "3 values, but there are 2 groups"),
        ("lr_scheduler.OneCycleLR(SGD(p), 1, 9).step(10)", "total_steps is 9"),
    ],
)
def test_bad_arguments_raise(expression, text):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=text):
        make_optimizer(rondo, expression, make_params(rondo))


def test_a_schedules_arguments_cannot_change():
    optimizer = optim.SGD(make_params(rondo), lr=0.1)
    schedules = optim.lr_scheduler
    for schedule, name in [
        (schedules.StepLR(optimizer, 2), "gamma"),
        (schedules.OneCycleLR(optimizer, 0.1, total_steps=5), "total_steps"),
        (schedules.ReduceLROnPlateau(optimizer), "patience"),
    ]:
        with pytest.raises(AttributeError, match=f"{name} cannot change"):
            setattr(schedule, name, 3)


def test_a_parameter_has_an_empty_state_before_its_first_step():
    parameter = rondo.ones(1, requires_grad=True)
    optimizer = rondo.optim.Adam([parameter])
    assert (dict(optimizer.state[parameter]), len(optimizer.state)) == ({}, 0)
