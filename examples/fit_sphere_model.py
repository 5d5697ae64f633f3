"""Recovers the parameters of Schnakenberg's reaction from one picture of it, by gradient descent.

The target is the field u after some steps from a known pattern, with parameters that the fit does not see. The
gradient goes back through every step of examples/sphere/schnakenberg.m. The steps, their backward pass and
Adam's update are one compiled program.

It prints each parameter beside the true one, and fails if one is off by more than 1%.
"""

import argparse
import sys
from pathlib import Path

import rondo
from rondo import Tensor, sphere

MODEL = Path(__file__).parent / "sphere" / "schnakenberg.m"
TRUTH = {"a": 0.1, "b": 0.9, "D1": 4e-3, "D2": 8e-2}
GUESS = {"a": 0.2, "b": 0.6, "D1": 1e-2, "D2": 4e-2}
MARK = 0.01


def young_pattern(model: sphere.Model, lmax: int) -> dict[str, Tensor]:
    """The states while spots are forming, from which the picture is taken."""
    simulation = sphere.Simulation(model, lmax, values=TRUTH)
    simulation.run(400)
    return {name: simulation.state(name)[0] for name in model.states}


def fit(lmax: int, steps: int, iterations: int) -> dict[str, float]:
    model = sphere.Model(MODEL)
    stepper = sphere.Stepper(model, lmax, values=TRUTH)
    start = stepper.init()._replace(states=young_pattern(model, lmax))

    def picture(parameters: dict[str, Tensor]) -> Tensor:
        state = start
        for _ in range(steps):
            state = stepper.step(state, parameters)
        return sphere.synth(stepper.grid, state.states["U"])

    target = picture({})

    # Logarithms keep the parameters positive, and give them all one scale.
    logarithms = rondo.tensor(list(GUESS.values())).log().requires_grad_()
    optimizer = rondo.optim.Adam([logarithms], lr=0.1, betas=(0.9, 0.9))
    schedule = rondo.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)

    @rondo.compile
    def improve() -> Tensor:
        parameters = dict(zip(GUESS, logarithms.exp().unbind(), strict=True))
        loss = sphere.area_mean(stepper.grid, (picture(parameters) - target) ** 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss.detach()

    for iteration in range(iterations):
        loss = improve()
        if iteration % 50 == 0:
            print(f"iteration {iteration:4}: loss {loss.item():.2e}", file=sys.stderr)
    return dict(zip(GUESS, logarithms.detach().exp().tolist(), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lmax", type=int, default=31)
    parser.add_argument("--steps", type=int, default=20, help="of the model, up to the picture")
    parser.add_argument("--iterations", type=int, default=400)
    args = parser.parse_args()

    found = fit(args.lmax, args.steps, args.iterations)
    errors = {name: abs(found[name] / value - 1) for name, value in TRUTH.items()}
    for name, value in TRUTH.items():
        print(
            f"{name:2} from {GUESS[name]:<5g} to {found[name]:<10.5g} true {value:<5g} off by {errors[name]:.3%}"
        )
    return 0 if all(error <= MARK for error in errors.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
