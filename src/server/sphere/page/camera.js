import { clamp } from "./numbers.js";

const DEGREE = Math.PI / 180;
const HOME = { longitude: -65 * DEGREE, latitude: 25 * DEGREE, zoom: 1 };
const KEY_TURN = 5 * DEGREE;

// The one point of view that all panels share: it looks at a longitude and a latitude, in radians.
export class Camera {
  #changed;

  constructor(changed) {
    this.#changed = changed;
    this.reset();
  }

  reset() {
    Object.assign(this, HOME);
    this.#changed();
  }

  // Column-major, from the model's axes to right, up and towards the viewer.
  rotation() {
    const [sinLon, cosLon] = [Math.sin(this.longitude), Math.cos(this.longitude)];
    const [sinLat, cosLat] = [Math.sin(this.latitude), Math.cos(this.latitude)];
    return [
      [-sinLon, -sinLat * cosLon, cosLat * cosLon],
      [cosLon, -sinLat * sinLon, cosLat * sinLon],
      [0, cosLat, sinLat],
    ].flat();
  }

  // A map starts with longitude 0 in its middle.
  centralLongitude() {
    return (this.longitude - HOME.longitude) % (2 * Math.PI);
  }

  // Lets the pointer, the wheel and the keys move the camera from this canvas.
  listenTo(canvas) {
    let last;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button === 0) canvas.setPointerCapture(event.pointerId);
      last = event;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const radians = 2.4 / Math.min(canvas.clientWidth, canvas.clientHeight);
      this.#turn((last.clientX - event.clientX) * radians, (event.clientY - last.clientY) * radians);
      last = event;
    });
    canvas.addEventListener("dblclick", () => this.reset());
    const wheel = (event) => {
      event.preventDefault();
      this.#magnify(Math.exp(-clamp(event.deltaY, -120, 120) / 600));
    };
    canvas.addEventListener("wheel", wheel, { passive: false });

    const keys = {
      ArrowLeft: () => this.#turn(KEY_TURN, 0),
      ArrowRight: () => this.#turn(-KEY_TURN, 0),
      ArrowUp: () => this.#turn(0, -KEY_TURN),
      ArrowDown: () => this.#turn(0, KEY_TURN),
      "+": () => this.#magnify(1.25),
      "=": () => this.#magnify(1.25),
      "-": () => this.#magnify(0.8),
      0: () => this.reset(),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }

  #turn(east, north) {
    this.longitude += east / this.zoom;
    this.latitude = clamp(this.latitude + north / this.zoom, -Math.PI / 2, Math.PI / 2);
    this.#changed();
  }

  #magnify(factor) {
    this.zoom = clamp(this.zoom * factor, 0.5, 32);
    this.#changed();
  }
}
