import { call, fetchSurface, nextFrame, Refusal, ServerLost } from "./api.js";
import { announce, byId, setText } from "./dom.js";
import { baseName, Editor } from "./editor.js";
import { Parameters } from "./parameters.js";
import { showPlan } from "./plan.js";
import { Reproduce } from "./reproduce.js";
import { Stage } from "./stage.js";
import { setUpTabs } from "./tabs.js";
import { Transport } from "./transport.js";

const RETRY_MS = 1000;

// The server owns the state, and numbers its revisions. So several pages can show one run.
let state;
let changes = Promise.resolve();

const stage = new Stage();
const transport = new Transport(send);
const parameters = new Parameters(send);
const reproduce = new Reproduce();
const editors = {
  model: new Editor("model", (change) => send("load", change)),
  geometry: new Editor("geometry", (change) => send("load", change)),
};

function showState(latest) {
  if (latest.revision < state?.revision) return;
  state = latest;
  document.title = `${baseName(state.model.name)} · Rondo`;
  setText(byId("title"), baseName(state.model.name));
  for (const part of [transport, parameters, reproduce]) part.showState(state);
  for (const [file, editor] of Object.entries(editors)) editor.showRunning(state[file]);
  showPlan(state, (line) => editors.model.selectLine(line));
}

function showLost(lost) {
  byId("lost").hidden = !lost;
  document.body.classList.toggle("lost", lost);
}

function showRefusal(refusal, body) {
  const editor = editors[refusal.place?.file ?? Object.keys(body)[0]];
  if (editor) editor.showMistake(refusal, true);
  else announce(byId("refused"), refusal.message);
  showState(state); // The controls go back to what holds.
}

// Asks for a change, after those that were asked for before.
function send(route, body = {}) {
  changes = changes.then(async () => {
    document.body.ariaBusy = "true";
    try {
      showState(await call(route, body));
      announce(byId("refused"), null);
    } catch (error) {
      if (error instanceof Refusal) showRefusal(error, body);
      else if (error instanceof ServerLost) showLost(true);
      else reportError(error);
    }
    document.body.ariaBusy = "false";
  });
  return changes;
}

// Asks for a frame each time that the screen can show one. A hidden page asks for none, so the simulation rests.
async function watch() {
  let catalog, seen, surfaceRevision;
  for (;;) {
    await new Promise(requestAnimationFrame);
    try {
      if (!catalog) {
        catalog = await call("catalog");
        stage.offerColormaps(catalog.colormaps, catalog.colormap);
        for (const [file, editor] of Object.entries(editors)) editor.offer(catalog[file]);
      }
      const frame = await nextFrame(seen);
      showLost(false);
      if (!frame) continue;
      if (!(state?.revision >= frame.revision)) showState(await call("state"));
      if (surfaceRevision !== frame.surface_revision) stage.setSurface(await fetchSurface());
      [seen, surfaceRevision] = [frame, frame.surface_revision];
      stage.show(frame);
      transport.showFrame(frame);
      reproduce.showFrame(frame);
    } catch (error) {
      if (error instanceof ServerLost) showLost(true);
      else announce(byId("refused"), error.message);
      seen = null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

setUpTabs();
watch();
