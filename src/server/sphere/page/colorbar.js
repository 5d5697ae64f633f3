import { element, NumberBox } from "./dom.js";
import { formatNumber, roundTicks } from "./numbers.js";

// A field's colour bar. Its limits follow the field until the user fixes them.
export class Colorbar {
  #strip;
  #ticks;
  #follow;
  #boxes;
  #limits = [0, 1];

  constructor(figure, name, changed) {
    this.#strip = figure.querySelector(".colorbar canvas").getContext("2d");
    this.#ticks = figure.querySelector(".ticks");
    this.#follow = figure.querySelector(".follow");
    this.#follow.addEventListener("change", changed);
    this.#boxes = ["low", "high"].map((end, i) => {
      const input = figure.querySelector(`.${end}`);
      input.ariaLabel = `${i ? "Upper" : "Lower"} limit of ${name}'s colours`;
      // Limits that moved could not be typed over.
      input.addEventListener("input", () => (this.#follow.checked = false));
      return new NumberBox(input, (value) => {
        const span = this.#limits[1] - this.#limits[0];
        this.#limits[i] = value;
        if (this.#limits[0] >= this.#limits[1]) this.#limits[1 - i] = value + (i ? -span : span);
        changed();
      });
    });
  }

  // Returns the limits to draw with.
  show(field, { colors, diverging }) {
    if (this.#follow.checked) {
      // A constant field gets the middle colour, rather than its rounding errors in full contrast.
      const largest = Math.max(Math.abs(field.min), Math.abs(field.max));
      const padding = Math.max(0, (largest * 1e-4 || 1) - (field.max - field.min)) / 2;
      const centred = diverging && field.min < 0 && field.max > 0;
      this.#limits = centred ? [-largest, largest] : [field.min - padding, field.max + padding];
    }
    const [low, high] = this.#limits;
    this.#boxes.forEach((box, i) => box.show(formatNumber(this.#limits[i], (high - low) / 500)));
    this.#strip.putImageData(colors, 0, 0);

    const { spacing, values } = roundTicks(low, high, 5);
    const ticks = values.map((value) => {
      const tick = element("span", {}, formatNumber(value, spacing));
      tick.style.left = `${(100 * (value - low)) / (high - low)}%`;
      return tick;
    });
    this.#ticks.replaceChildren(...ticks);
    return this.#limits;
  }
}
