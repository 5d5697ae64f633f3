// The routes are in ../routes.cpp.

export class ServerLost extends Error {}

// The server refused, and changed nothing. A mistake in a file has a `place`: file, line, column and length.
export class Refusal extends Error {
  constructor({ message, place }) {
    super(message);
    this.place = place;
  }
}

async function post(route, body) {
  let response, bytes;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
    bytes = await response.arrayBuffer();
  } catch {
    throw new ServerLost();
  }
  if (response.ok) return bytes;
  if (response.status === 503) throw new ServerLost();
  throw new Refusal(response.status === 422 ? parseJson(bytes) : { message: new TextDecoder().decode(bytes) });
}

const parseJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

export const call = async (route, body = {}) => parseJson(await post(route, body));

// A binary answer is the length of its JSON, the JSON, and then arrays of f32, which `take` hands out in turn.
function unpack(bytes) {
  const length = new DataView(bytes).getUint32(0, true);
  const floats = new Float32Array(bytes, 4 + length);
  let taken = 0;
  return [parseJson(new Uint8Array(bytes, 4, length)), (count) => floats.subarray(taken, (taken += count))];
}

// Waits for a frame that differs from `seen`. Null if none came for a while.
export async function nextFrame(seen) {
  const bytes = await post("frame", seen ? { revision: seen.revision, step: seen.step } : {});
  if (bytes.byteLength === 0) return null;
  const [frame, take] = unpack(bytes);
  frame.theta = take(frame.rows);
  for (const field of frame.fields) field.values = take(frame.rows * frame.columns);
  for (const spectrum of frame.spectra) spectrum.power = take(frame.lmax + 1);
  return frame;
}

export async function fetchSurface() {
  const [surface, take] = unpack(await post("surface", {}));
  surface.theta = take(surface.rows);
  surface.coordinates = [0, 1, 2].map(() => take(surface.rows * surface.columns));
  return surface;
}
