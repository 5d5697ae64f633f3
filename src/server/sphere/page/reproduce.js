import { announce, byId, setText } from "./dom.js";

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
    announce(byId("caveat"), caveats.filter(Boolean).join(" "));
    this.#command = command;
    this.showFrame({ step: this.#step });
  }

  showFrame({ step }) {
    this.#step = step;
    setText(byId("command"), `${this.#command} --steps ${step}`);
  }
}
