"""Models, simulations and gradients through steps in rondo.sphere, and the example that fits parameters."""

import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import rondo
from rondo import sphere
from rondo.sphere import Geometry, Grid, Model, Simulation, Stepper

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SCHNAKENBERG = EXAMPLES / "sphere" / "schnakenberg.m"
ELLIPSOID = EXAMPLES / "sphere" / "shapes" / "ellipsoid.m"

LINEAR = """
%#param c = 0.5 [-1, 1] Rate of growth
%#param D = 0.01
%#param dt = 0.1
%#preset decay: c = -1
function [U, u] = init(noise)
  u = 100 * noise;
  U = analys(u);
end
function [U, u] = step(U, lam, c, D, dt)
  u = synth(U);
  U = (U + dt * analys(c * u)) ./ (1 + dt * D * lam);
end
"""

FORCED = """
%#param dt = 0.25
%#param rounds = 2
function [U, u] = init(noise)
  u = noise;
  U = analys(u);
end
function [U, u] = step(U, t, dt, rounds)
  u = synth(U) + randn(size(synth(U)));
  for k = 1:rounds
    u = u + dt * t;
  end
  U = analys(u);
end
"""


def array(x):
    return x.detach().cpu().numpy().astype(np.float64)


def after(stepper, steps, parameters=None):
    state = stepper.init(parameters)
    for _ in range(steps):
        state = stepper.step(state, parameters)
    return state


def test_a_model_describes_itself():
    model = pickle.loads(pickle.dumps(Model.from_text(LINEAR, "linear.m")))
    assert (model.name, model.text, model.states, model.fields) == ("linear.m", LINEAR, ["U"], ["u"])
    assert list(model.parameters) == ["c", "D", "dt"]
    c = model.parameters["c"]
    assert (c.value, c.minimum, c.maximum, c.description, c.constant) == (0.5, -1, 1, "Rate of growth", False)
    assert model.presets == {"decay": {"c": -1}}


def test_mistakes_in_files(tmp_path):
    with pytest.raises(sphere.SourceError, match=r"bad\.m:7:13") as raised:
        Model.from_text(LINEAR.replace("100 * noise", "100 * ) noise"), "bad.m")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.name, error.line, error.column) == ("bad.m", 7, 13)
    assert error.reason in str(error)
    with pytest.raises(rondo.Error, match=r"absent\.m"):
        Model(tmp_path / "absent.m")


def test_a_geometry_gives_its_points(one_device):
    geometry, grid = Geometry(ELLIPSOID), Grid(15)
    theta, phi = np.meshgrid(grid.theta, grid.phi, indexing="ij")
    expected = [2 * np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), 0.6 * np.cos(theta)]
    np.testing.assert_allclose(geometry.evaluate(grid, {"ax": 2}), expected, rtol=0, atol=1e-14)
    simulation = Simulation(Model.from_text(LINEAR), 15, geometry=geometry, values={"ax": 2})
    np.testing.assert_allclose(array(simulation.points()), expected, rtol=0, atol=1e-5)


def test_schnakenberg_after_20_steps(one_device):
    simulation = Simulation(Model(SCHNAKENBERG))
    simulation.run(20)
    u = array(sphere.synth(simulation.grid, simulation.state("U")))
    assert (u.min(), u.max()) == pytest.approx((0.98228, 1.01664), abs=2e-4)
    assert (simulation.step, simulation.time()) == (20, pytest.approx(1))
    statistics, shown = simulation.statistics("u"), simulation.field("u")
    assert (statistics.min, statistics.max) == (shown.min().item(), shown.max().item())
    assert statistics.mean == pytest.approx(sphere.area_mean(simulation.grid, shown).item(), abs=1e-6)
    assert simulation.dispatches() <= 5
    assert "legendre" in simulation.plan()


def test_set_restore_and_restart(one_device):
    simulation = Simulation(Model.from_text(LINEAR), 15, values={"D": 0})
    start, snapshot = array(simulation.state("U")), simulation.snapshot()
    simulation.set("c", 1)
    simulation.run(3)
    grown = array(simulation.state("U"))
    np.testing.assert_allclose(grown, start * 1.1**3, rtol=0, atol=1e-6)
    assert simulation.values == {"c": 1, "D": 0, "dt": 0.1}

    simulation.restore(snapshot)
    assert simulation.step == snapshot.step == 0
    simulation.run(3)
    np.testing.assert_array_equal(array(simulation.state("U")), grown)

    simulation.restart(2)
    assert not np.allclose(array(simulation.state("U")), start)
    simulation.restart(1)
    np.testing.assert_array_equal(array(simulation.state("U")), start)


def test_blow_ups(one_device):
    model = Model.from_text(LINEAR)
    simulation = Simulation(model, 15, values={"c": 1e10})
    with pytest.raises(sphere.BlowUp, match="u") as raised:
        simulation.run(100)
    assert (raised.value.step, raised.value.field, raised.value.run) == (simulation.step + 1, "u", 0)
    assert np.isfinite(array(simulation.state("U"))).all()

    sweep = Simulation(model, 15, sweep={"c": [0.5, 1e10]})
    sweep.run(100)
    assert (sweep.batch, sweep.step) == (2, 100)
    assert [(error.step, error.run) for error in sweep.blow_ups] == [(raised.value.step, 1)]


@pytest.mark.parametrize("name", ["schnakenberg.m", "allen_cahn_surface.m", "forced"])
def test_a_stepper_follows_the_simulation(one_device, name):
    model = Model.from_text(FORCED) if name == "forced" else Model(EXAMPLES / "sphere" / name)
    options = {"seed": 5, "geometry": Geometry(ELLIPSOID)}
    simulation = Simulation(model, 15, **options)
    simulation.run(3)
    state = after(Stepper(model, 15, **options), 3)
    assert state.time.item() == pytest.approx(simulation.time())
    np.testing.assert_allclose(array(state.states["U"]), array(simulation.state("U"))[0], rtol=0, atol=1e-5)
    np.testing.assert_allclose(array(state.fields["u"]), array(simulation.field("u"))[0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_through_steps(one_device, compiled):
    """Each step multiplies a term by (1 + dt c) / (1 + dt D lam). Two values of c make a batch."""
    stepper, steps, dt = Stepper(Model.from_text(LINEAR), 15), 4, 0.1
    rates = np.array([0.5, -1], np.float32)
    c, diffusivity = rondo.tensor(rates, requires_grad=True), rondo.tensor(0.02, requires_grad=True)

    def power(c, diffusivity):
        return after(stepper, steps, {"c": c, "D": diffusivity}).states["U"].square().sum()

    (rondo.compile(power) if compiled else power)(c, diffusivity).backward()
    lam = array(sphere.lam(stepper.grid))
    gains = (1 + dt * rates[:, None, None]) / (1 + dt * 0.02 * lam)
    terms = 2 * steps * dt * (array(stepper.init().states["U"]) * gains**steps) ** 2
    np.testing.assert_allclose(array(c.grad), terms.sum((1, 2)) / (1 + dt * rates), rtol=1e-5)
    assert diffusivity.grad.item() == pytest.approx(-np.sum(terms * lam / (1 + dt * 0.02 * lam)), rel=1e-5)


def test_gradients_through_init(one_device):
    """Schnakenberg's v starts at b / (a + b)^2."""
    stepper, a = Stepper(Model(SCHNAKENBERG), 15), rondo.tensor(0.3, requires_grad=True)
    sphere.area_mean(stepper.grid, stepper.init({"a": a}).fields["v"]).backward()
    assert a.grad.item() == pytest.approx(-2 * 0.9 / 1.2**3, rel=1e-5)


def test_bad_arguments(one_device):
    model = Model.from_text(FORCED, "forced.m")
    stepper, simulation = Stepper(model, 7), Simulation(model, 7)
    state, one = stepper.init(), rondo.tensor(1.0)
    for call, error, message in [
        (lambda: stepper.init({"rate": one}), rondo.Error, "no parameter 'rate'"),
        (lambda: stepper.step(state, {"rounds": one}), rondo.Error, "'rounds' shapes the plan"),
        (lambda: stepper.step(state, {"dt": 0.1}), TypeError, "a tensor for 'dt'"),
        (lambda: stepper.step(state._replace(states={})), rondo.Error, r"the states are \['U'\]"),
        (lambda: stepper.step(state._replace(states={"U": state.fields["u"]})), rondo.Error, "'U'"),
        (lambda: Stepper(model, 7, values={"rate": 1}), rondo.Error, "rate"),
        (lambda: Simulation(model, -1), rondo.Error, "lmax"),
        (lambda: Simulation(model, 7, seed=-1), ValueError, "seed"),
        (lambda: simulation.run(-1), rondo.Error, "-1"),
        (lambda: simulation.set("rate", 1), rondo.Error, "rate"),
        (lambda: simulation.field("w"), rondo.Error, "'w'"),
        (lambda: simulation.statistics("u", 1), rondo.Error, "run"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_example_recovers_the_parameters(one_device, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("fit_sphere_model")
    monkeypatch.setattr(sys, "argv", ["fit_sphere_model"])
    assert example.main() == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert {line[0]: float(line[4]) for line in lines} == pytest.approx(example.TRUTH, rel=0.01)


def test_each_replay_of_a_compiled_step_draws_new_noise(one_device):
    eager, traced = (sphere.Stepper(Model.from_text(FORCED), 15) for _ in range(2))
    start = eager.init()
    step = rondo.compile(lambda: traced.step(start).fields["u"])
    fields = [array(step()) for _ in range(3)]
    for field in fields:
        np.testing.assert_allclose(field, array(eager.step(start).fields["u"]), rtol=0, atol=1e-5)
    assert np.std(fields[2] - fields[1]) == pytest.approx(np.sqrt(2), rel=0.1)
