import { Camera } from "./camera.js";
import { byId, element } from "./dom.js";
import { buildMesh } from "./mesh.js";
import { Panel } from "./panel.js";
import { Renderer } from "./renderer.js";
import { drawSpectra } from "./spectrum.js";

// The panels of all fields, and the controls for how they look.
export class Stage {
  #renderer = Renderer.create(() => this.#invalidate());
  #panels = [];
  #colormaps = new Map();
  #invalid = false;
  #pointedAt = null;
  #camera;
  #mesh;
  #frame;

  constructor() {
    this.#camera = new Camera(() => this.#invalidate());
    byId("no-webgl").hidden = this.#renderer !== null;
    byId("home").addEventListener("click", () => this.#camera.reset());
    for (const id of ["projection", "colormap", "graticule"]) byId(id).addEventListener("change", () => this.#invalidate());
    new ResizeObserver(() => this.#invalidate()).observe(byId("spectrum"));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#invalidate());
  }

  // Each map has 256 colours, as 0xRRGGBB.
  offerColormaps(colormaps, chosen) {
    for (const { name, colors } of colormaps) {
      const bytes = colors.flatMap((rgb) => [rgb >> 16, (rgb >> 8) & 255, rgb & 255, 255]);
      this.#colormaps.set(name, new ImageData(new Uint8ClampedArray(bytes), colors.length, 1));
    }
    byId("colormap").replaceChildren(...colormaps.map(({ name }) => element("option", { selected: name === chosen }, name)));
  }

  setSurface(surface) {
    this.#mesh = buildMesh(surface);
  }

  show(frame) {
    this.#frame = frame;
    const names = frame.fields.map(({ name }) => name);
    if (String(names) !== String(this.#panels.map(({ name }) => name))) {
      const links = {
        camera: this.#camera,
        renderer: this.#renderer,
        changed: () => this.#invalidate(),
        pointed: (angles) => this.#read(angles),
      };
      this.#panels = names.map((name) => new Panel(name, links));
      byId("panels").replaceChildren(...this.#panels.map(({ figure }) => figure));
    }
    this.#invalidate();
  }

  #invalidate() {
    if (!this.#invalid) requestAnimationFrame(() => this.#draw());
    this.#invalid = true;
  }

  #draw() {
    this.#invalid = false;
    const frame = this.#frame;
    if (!frame) return;
    const look = {
      mesh: this.#mesh,
      camera: this.#camera,
      colors: this.#colormaps.get(byId("colormap").value),
      diverging: byId("colormap").value === "coolwarm",
      projection: byId("projection").value,
      graticule: byId("graticule").checked,
    };
    byId("panels").classList.toggle("maps", look.projection !== "globe");
    this.#panels.forEach((panel, i) => panel.draw(this.#renderer, frame, frame.fields[i], look));
    this.#read(this.#pointedAt);
    drawSpectra(byId("spectrum"), frame.spectra);
    byId("panels").dataset.revision = frame.revision;
  }

  #read(angles) {
    this.#pointedAt = angles;
    this.#panels.forEach((panel, i) => panel.read(this.#frame, this.#frame.fields[i], angles));
  }
}
