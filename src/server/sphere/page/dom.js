export const byId = (id) => document.getElementById(id);

// Children that are strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const fromTemplate = (id) => byId(id).content.cloneNode(true);

// Leaves equal text alone, which keeps a selection in it, and keeps screen readers from repeating it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Shows the text, or hides the node if there is none.
export function announce(node, text) {
  setText(node, text ?? "");
  node.hidden = !text;
}

// A box whose value comes from elsewhere, except while the user is typing in it. `commit` gets valid numbers.
export class NumberBox {
  #input;
  #value = "";
  #typing = false;

  constructor(input, commit) {
    this.#input = input;
    input.addEventListener("input", () => (this.#typing = true));
    input.addEventListener("change", () => {
      if (input.value === "" || !input.reportValidity()) return;
      this.#typing = false;
      commit(input.valueAsNumber);
    });
    input.addEventListener("blur", () => {
      if (this.#typing) input.value = this.#value;
      this.#typing = false;
    });
  }

  show(value) {
    this.#value = String(value);
    if (!this.#typing && this.#input.value !== this.#value) this.#input.value = this.#value;
  }
}

// Gives a canvas one pixel for each of the screen's. False if it is not shown.
export function fitCanvas(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return width > 0 && height > 0;
}
