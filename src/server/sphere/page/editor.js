import { call, Refusal } from "./api.js";
import { byId, element, fromTemplate } from "./dom.js";
import { highlight } from "./highlight.js";
import { showTab } from "./tabs.js";

const CHECK_DELAY_MS = 400;
const MOST_FILE_BYTES = 256 * 1024;

export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

// As a textarea holds it.
const normalise = (text) => text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");

// The editor of one file: "model" or "geometry". Its draft reaches the simulation only through Apply, and only
// if it compiles. An empty geometry is the unit sphere.
export class Editor {
  #file;
  #load;
  #part;
  #text;
  #name;
  #running;
  #examples = [];
  #timer;

  // `load(change)` resolves once the server runs the change, or has refused it.
  constructor(file, load) {
    this.#file = file;
    this.#load = load;
    byId(file).append(fromTemplate("editor-template"));
    const part = (this.#part = (selector) => byId(file).querySelector(selector));
    this.#text = part("textarea");
    this.#text.ariaLabel = `The ${file}'s source`;
    if (file === "geometry") this.#text.placeholder = "function [gx, gy, gz] = shape(theta, phi)";
    part(".examples").ariaLabel = `Examples of a ${file}`;

    this.#text.addEventListener("input", () => this.#edited());
    // The textarea may scroll to its caret before the copy beneath has grown.
    this.#text.addEventListener("scroll", () => {
      part(".code").scrollBy(this.#text.scrollLeft, this.#text.scrollTop);
      this.#text.scrollTo(0, 0);
    });
    this.#text.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#apply();
    });
    part(".apply").addEventListener("click", () => this.#apply());
    part(".revert").addEventListener("click", () => this.#replace(this.#running));
    part(".download").addEventListener("click", () => this.#download());
    part(".open").addEventListener("click", () => part(".file").click());
    part(".file").addEventListener("change", ({ target }) => this.#open(target));
    part(".examples").addEventListener("change", ({ target }) => {
      const example = this.#examples[target.selectedIndex - 1];
      target.selectedIndex = 0;
      this.#switchTo(example);
    });
    window.addEventListener("beforeunload", (event) => this.#isDraft() && event.preventDefault());
  }

  offer(examples) {
    this.#examples = examples;
    const names = examples.map(({ name }) => element("option", {}, name.replace(/\.m$/, "").replaceAll("_", " ")));
    this.#part(".examples").replaceChildren(element("option", { disabled: true, selected: true }, "Examples"), ...names);
  }

  // What the simulation runs: { name, text }, or null for no geometry. A draft is kept.
  showRunning(source) {
    const running = { name: source?.name ?? "shape.m", text: normalise(source?.text ?? "") };
    if (running.name === this.#running?.name && running.text === this.#running.text) return;
    const keep = this.#isDraft();
    this.#running = running;
    if (keep) this.#render();
    else this.#replace(running);
  }

  // `refusal` has a message, and a place if it is in this file.
  showMistake(refusal, reveal) {
    this.#render(refusal);
    if (!reveal) return;
    showTab(this.#file);
    this.#part(".mistake")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  selectLine(number) {
    const lines = this.#text.value.split("\n");
    const start = lines.slice(0, number - 1).reduce((length, line) => length + line.length + 1, 0);
    showTab(this.#file);
    this.#text.focus({ preventScroll: true });
    this.#text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
    this.#part("pre").children[number - 1]?.scrollIntoView({ block: "center", inline: "start" });
  }

  #isDraft() {
    return this.#running !== undefined && this.#text.value !== this.#running.text;
  }

  #change() {
    const isSphere = this.#file === "geometry" && this.#text.value.trim() === "";
    return { [this.#file]: isSphere ? null : { name: this.#name, text: this.#text.value } };
  }

  #render(refusal) {
    clearTimeout(this.#timer);
    const place = refusal?.place;
    const status = this.#isDraft()
      ? "Edited. Apply (Ctrl+Enter) restarts the run with it."
      : this.#text.value === ""
        ? "The surface is the unit sphere. Choose an example, or write a shape."
        : `Running ${this.#name}`;
    const verdict = this.#part(".verdict");
    verdict.textContent = place ? `Line ${place.line}, column ${place.column}: ${refusal.message}` : (refusal?.message ?? status);
    verdict.classList.toggle("wrong", refusal !== undefined);
    this.#text.ariaInvalid = String(refusal !== undefined);
    this.#part("pre").replaceChildren(highlight(this.#text.value, place));
    this.#part(".revert").disabled = !this.#isDraft();
  }

  #edited() {
    this.#render();
    const text = this.#text.value;
    this.#timer = setTimeout(async () => {
      const refusal = await call("check", this.#change()).catch((error) => error);
      if (refusal instanceof Refusal && this.#text.value === text) this.#render(refusal);
    }, CHECK_DELAY_MS);
  }

  #replace({ name, text }) {
    this.#name = name;
    this.#text.value = normalise(text);
    this.#render();
  }

  #apply() {
    this.#render();
    return this.#load(this.#change());
  }

  #switchTo(source) {
    if (this.#isDraft() && !confirm(`Discard your edits of ${baseName(this.#name)}?`)) return;
    this.#replace(source);
    this.#part(".code").scrollTo(0, 0);
    this.#apply();
  }

  async #open(input) {
    const [file] = input.files;
    if (file?.size > MOST_FILE_BYTES) this.#render({ message: `${file.name} is over the limit of ${MOST_FILE_BYTES} bytes` });
    else if (file) this.#switchTo({ name: file.name, text: await file.text() });
    input.value = "";
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#text.value], { type: "application/octet-stream" }));
    element("a", { href, download: baseName(this.#name) }).click();
    URL.revokeObjectURL(href);
  }
}
