import { announce, byId, NumberBox, setText } from "./dom.js";
import { formatCount, formatNumber } from "./numbers.js";

// Steps a second. Null is as fast as the device goes.
const SPEEDS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, null];
const SHORTCUTS = { " ": "pause", s: "advance", r: "restart", n: "reseed" };

// Starting, stopping and resizing the run, and where it stands.
export class Transport {
  #state;
  #lmax;
  #seed;

  // `send(route, body)` asks the server for a change.
  constructor(send) {
    this.#lmax = new NumberBox(byId("lmax"), (lmax) => send("load", { lmax }));
    this.#seed = new NumberBox(byId("seed"), (seed) => send("restart", { seed }));
    byId("pause").addEventListener("click", () => send("pace", { paused: !this.#state.paused }));
    byId("advance").addEventListener("click", () => send("step"));
    byId("restart").addEventListener("click", () => send("restart"));
    byId("reseed").addEventListener("click", () => send("restart", { seed: (this.#state.seed + 1) % 2 ** 32 }));

    const speed = byId("speed");
    speed.max = SPEEDS.length - 1;
    speed.addEventListener("input", () => {
      this.#nameSpeed();
      send("pace", { speed: SPEEDS[speed.value] });
    });

    document.addEventListener("keydown", (event) => {
      const taken = event.key === " " ? "input, textarea, select, button" : "[type=number], textarea, select";
      if (!SHORTCUTS[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.target.matches(taken)) return;
      event.preventDefault();
      byId(SHORTCUTS[event.key]).click();
    });
  }

  showState(state) {
    this.#state = state;
    this.#lmax.show(state.lmax);
    this.#seed.show(state.seed);
    setText(byId("pause"), state.paused ? "Run" : "Pause");
    setText(byId("grid"), `${state.nlat} × ${state.nphi} points, on ${state.device}`);
    announce(byId("halted"), state.failure && `The run has stopped: ${state.failure}`);
    // An answer to an earlier position would pull back a slider that is still moving.
    if (byId("speed").matches(":active")) return;
    byId("speed").value = SPEEDS.findIndex((speed) => speed === null || speed >= (state.speed ?? Infinity));
    this.#nameSpeed();
  }

  showFrame({ step, time, rate }) {
    setText(byId("step"), formatCount(step));
    setText(byId("time"), formatNumber(time, Math.abs(time) * 1e-3));
    setText(byId("rate"), rate === 0 ? "–" : rate < 10 ? rate.toFixed(1) : formatCount(rate));
  }

  #nameSpeed() {
    const speed = SPEEDS[byId("speed").value];
    byId("speed").ariaValueText = speed ? `${formatCount(speed)} steps a second` : "No limit";
    setText(byId("speed-text"), speed ? `${formatCount(speed)} /s` : "No limit");
  }
}
