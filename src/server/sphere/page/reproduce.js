import { byId, setText } from "./dom.js";

// The command line that computes what is on the screen.
export class Reproduce {
  #command = "";
  #step = 0;

  constructor() {
    const button = byId("copy");
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(byId("command").textContent);
      setText(button, "Copied");
      setTimeout(() => setText(button, "Copy"), 1500);
    });
  }

  showState({ command, model, geometry, from_start }) {
    const unsaved = [model, geometry].filter((source) => source && !source.on_disk).map(({ name }) => name);
    const caveats = [
      unsaved.length > 0 && `Download ${unsaved.join(" and ")} from the editor first.`,
      !from_start && "This run did not start with these values. Restart to make it match the command.",
    ];
    const caveat = caveats.filter(Boolean).join(" ");
    setText(byId("caveat"), caveat || "This computes the same fields. Add --output for a .nc, .png or .mp4 file.");
    byId("caveat").classList.toggle("warning", caveat !== "");
    this.#command = command;
    this.showFrame({ step: this.#step });
  }

  showFrame({ step }) {
    this.#step = step;
    setText(byId("command"), `${this.#command} --steps ${step}`);
  }
}
