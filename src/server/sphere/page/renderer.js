import { GLOBE, MAP } from "./shaders.js";

const MARGIN = 0.96;

function link(gl, { vertex, fragment }) {
  const program = gl.createProgram();
  const logs = [[gl.VERTEX_SHADER, vertex], [gl.FRAGMENT_SHADER, fragment]].map(([type, source]) => {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return gl.getShaderInfoLog(shader);
  });
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS) && !gl.isContextLost())
    throw new Error([...logs, gl.getProgramInfoLog(program)].join("\n"));
  const uniforms = new Map();
  const uniform = (name) => uniforms.get(name) ?? uniforms.set(name, gl.getUniformLocation(program, name)).get(name);
  return { program, uniform };
}

// Draws scenes on one hidden canvas and copies them to the panels, since a page may have only a few contexts.
// A scene is { mesh, colors, theta, columns, values, limits, camera, projection, graticule }.
export class Renderer {
  #gl;
  #globe;
  #map;
  #pickBuffer;
  #uploaded;

  // Null without WebGL 2. `restored` is called if the GPU was reset, and all must be drawn again.
  static create(restored) {
    const gl = document.createElement("canvas").getContext("webgl2");
    return gl && new Renderer(gl, restored);
  }

  constructor(gl, restored) {
    this.#gl = gl;
    this.#setUp();
    gl.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    gl.canvas.addEventListener("webglcontextrestored", () => {
      this.#setUp();
      restored();
    });
  }

  draw(scene, canvas) {
    const gl = this.#gl;
    const { width, height } = canvas;
    if (gl.canvas.width !== width || gl.canvas.height !== height) Object.assign(gl.canvas, { width, height });
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.viewport(0, 0, width, height);
    this.#render(scene, width / height, false);
    const context = canvas.getContext("2d");
    context.globalCompositeOperation = "copy";
    context.drawImage(gl.canvas, 0, 0);
  }

  // The angles { theta, phi } that a pixel of the canvas shows, or null beside the surface.
  pick(scene, { width, height }, x, y) {
    const gl = this.#gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#pickBuffer);
    gl.viewport(-Math.floor(x), Math.floor(y) + 1 - height, width, height);
    this.#render(scene, width / height, true);
    const bytes = new Uint8Array(4);
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, bytes);
    const [theta, phi] = [0, 1].map((i) => (bytes[i] * 256 + bytes[i + 2] - 1) / 65534);
    return theta < 0 ? null : { theta: theta * Math.PI, phi: phi * 2 * Math.PI };
  }

  // Each binding is made once: the field is on texture unit 0, and the colours on unit 1.
  #setUp() {
    const gl = this.#gl;
    this.#uploaded = {};
    this.#globe = link(gl, GLOBE);
    this.#map = link(gl, MAP);
    gl.enable(gl.DEPTH_TEST);
    gl.disable(gl.DITHER);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    for (const location of [0, 1, 2]) {
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3, gl.FLOAT, false, 36, 12 * location);
    }
    [gl.NEAREST, gl.LINEAR].forEach((filter, unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, filter);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, filter);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
    });
    this.#pickBuffer = gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#pickBuffer);
    for (const [attachment, format] of [[gl.COLOR_ATTACHMENT0, gl.RGBA8], [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24]]) {
      const buffer = gl.createRenderbuffer();
      gl.bindRenderbuffer(gl.RENDERBUFFER, buffer);
      gl.renderbufferStorage(gl.RENDERBUFFER, format, 1, 1);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, attachment, gl.RENDERBUFFER, buffer);
    }
  }

  #upload({ mesh, colors, theta, columns, values }) {
    const gl = this.#gl;
    if (mesh !== this.#uploaded.mesh) {
      gl.bufferData(gl.ARRAY_BUFFER, mesh.vertices, gl.STATIC_DRAW);
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, mesh.indices, gl.STATIC_DRAW);
    }
    if (values !== this.#uploaded.values) {
      gl.activeTexture(gl.TEXTURE0);
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.R32F, columns, theta.length, 0, gl.RED, gl.FLOAT, values);
    }
    if (colors !== this.#uploaded.colors) {
      gl.activeTexture(gl.TEXTURE1);
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE, colors);
    }
    this.#uploaded = { mesh, values, colors };
  }

  #render(scene, aspect, picking) {
    const gl = this.#gl;
    const { camera, projection } = scene;
    const isGlobe = projection === "globe";
    const { program, uniform } = isGlobe ? this.#globe : this.#map;
    this.#upload(scene);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.useProgram(program);
    gl.uniform1i(uniform("colormap"), 1);
    gl.uniform2f(uniform("rowAngles"), scene.theta[0], scene.theta.at(-1));
    gl.uniform2fv(uniform("limits"), scene.limits);
    gl.uniform1i(uniform("graticule"), scene.graticule);
    gl.uniform1i(uniform("picking"), picking);

    const widening = isGlobe ? 1 : 2;
    const height = MARGIN * camera.zoom * Math.min(1, aspect / widening);
    gl.uniform2f(uniform("scale"), (height * widening) / aspect, height);
    if (isGlobe) {
      gl.uniformMatrix3fv(uniform("rotation"), false, camera.rotation());
      gl.drawElements(gl.TRIANGLES, scene.mesh.indices.length, gl.UNSIGNED_INT, 0);
    } else {
      // A map that is taller than its panel slides with the camera's latitude.
      gl.uniform1f(uniform("lift"), (Math.max(0, 1 - MARGIN / height) * camera.latitude) / (Math.PI / 2));
      gl.uniform1f(uniform("centralLongitude"), camera.centralLongitude());
      gl.uniform1i(uniform("mollweide"), projection === "mollweide");
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    }
  }
}
