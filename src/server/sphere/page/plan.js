import { byId, element, setText } from "./dom.js";

// How a kernel's description names its source: "(lines 3, 5-7)".
const LINES = / \(lines? ([\d, -]+)\)/g;

let shown;

function linesOf(kernel) {
  const spans = [...kernel.matchAll(LINES)].flatMap((match) => match[1].split(", "));
  const lines = spans.flatMap((span) => {
    const [first, last = first] = span.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });
  return [...new Set(lines)].sort((a, b) => a - b);
}

// Each kernel of a step, over the lines of the model that it computes. `select` gets a line that is chosen.
export function showPlan({ plan, dispatches, device, model }, select) {
  if (shown === plan + model.text) return;
  shown = plan + model.text;
  const source = model.text.split("\n");
  const lineButton = (line) =>
    element("button", { onclick: () => select(line) }, element("span", {}, String(line)), source[line - 1]?.trim() ?? "");
  const kernels = plan.split("\n").filter((kernel) => kernel.trim() !== "");
  const items = kernels.map((kernel) => {
    const [operations, ...sizes] = kernel.replace(/^\s*\d+\s+/, "").replace(LINES, "").split(/ {2,}/);
    const heading = [element("code", {}, operations), element("p", { className: "hint" }, sizes.join(" · "))];
    return element("li", {}, ...heading, ...linesOf(kernel).map(lineButton));
  });
  byId("kernels").replaceChildren(...items);
  setText(byId("dispatches"), `One step is ${dispatches} ${dispatches === 1 ? "dispatch" : "dispatches"} on ${device}.`);
}
