import { Colorbar } from "./colorbar.js";
import { fitCanvas, fromTemplate, setText } from "./dom.js";
import { formatNumber } from "./numbers.js";

function describePlace({ theta, phi }) {
  const [north, east] = [90 - (theta * 180) / Math.PI, (((phi * 180) / Math.PI + 180) % 360) - 180];
  return `${Math.abs(north).toFixed(1)}°${north < 0 ? "S" : "N"} ${Math.abs(east).toFixed(1)}°${east < 0 ? "W" : "E"}`;
}

// The grid point nearest to the angles.
function nearestPoint(frame, { theta, phi }) {
  const distance = (row) => Math.abs(frame.theta[row] - theta);
  const row = frame.theta.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
  const column = Math.round((phi / (2 * Math.PI)) * frame.columns) % frame.columns;
  return { index: row * frame.columns + column, theta: frame.theta[row], phi: (2 * Math.PI * column) / frame.columns };
}

// One field: its picture, its colour bar, and its statistics or its value where the pointer is.
export class Panel {
  #canvas;
  #reading;
  #colorbar;
  #scene;

  // `pointed` gets the angles under the pointer, or null.
  constructor(name, { camera, renderer, changed, pointed }) {
    this.name = name;
    this.figure = fromTemplate("panel-template").firstElementChild;
    this.figure.querySelector("h2").textContent = name;
    this.#reading = this.figure.querySelector(".reading");
    this.#colorbar = new Colorbar(this.figure, name, changed);

    const canvas = (this.#canvas = this.figure.querySelector(".stage canvas"));
    canvas.ariaLabel = `The field ${name}. Arrow keys turn it, and plus and minus zoom.`;
    camera.listenTo(canvas);
    new ResizeObserver(changed).observe(canvas);
    canvas.addEventListener("pointerleave", () => pointed(null));
    canvas.addEventListener("pointermove", ({ buttons, offsetX, offsetY }) => {
      if (buttons !== 0 || !this.#scene) return;
      pointed(renderer.pick(this.#scene, canvas, offsetX * devicePixelRatio, offsetY * devicePixelRatio));
    });
  }

  draw(renderer, frame, field, look) {
    const limits = this.#colorbar.show(field, look);
    if (!renderer || !fitCanvas(this.#canvas)) return;
    this.#scene = { ...look, theta: frame.theta, columns: frame.columns, values: field.values, limits };
    renderer.draw(this.#scene, this.#canvas);
  }

  read(frame, field, angles) {
    const format = (value) => formatNumber(value, (field.max - field.min || Math.abs(field.max)) / 500);
    const point = angles && nearestPoint(frame, angles);
    setText(
      this.#reading,
      point
        ? `${format(field.values[point.index])} at ${describePlace(point)}`
        : `min ${format(field.min)}   mean ${format(field.mean)}   max ${format(field.max)}`,
    );
  }
}
