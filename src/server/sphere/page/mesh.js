// A closed mesh from the surface's points. Gauss's latitudes stop short of the poles, so a ring of coinciding
// vertices is added at each.

const AXES = [0, 1, 2];
const minus = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mean = (ring) => AXES.map((axis) => ring.reduce((sum, point) => sum + point[axis], 0) / ring.length);

function unit(vector) {
  const length = Math.hypot(...vector) || 1;
  return vector.map((x) => x / length);
}

// The mean of a ring is even in its angle from the pole, so two rings give the pole to fourth order.
function poleRing(near, far, nearAngle, farAngle) {
  const [a, b] = [mean(near), mean(far)];
  const weight = nearAngle ** 2 / (farAngle ** 2 - nearAngle ** 2);
  return Array(near.length).fill(AXES.map((axis) => a[axis] + weight * (a[axis] - b[axis])));
}

function ringsOf({ rows, columns, theta, coordinates }) {
  const rings = Array.from({ length: rows }, (_, i) =>
    Array.from({ length: columns }, (_, j) => coordinates.map((values) => values[i * columns + j])),
  );
  const north = poleRing(rings[0], rings[1], theta[0], theta[1]);
  const south = poleRing(rings.at(-1), rings.at(-2), Math.PI - theta.at(-1), Math.PI - theta.at(-2));
  return [north, ...rings, south];
}

function normalsOf(rings) {
  const inner = rings.slice(1, -1).map((ring, i) =>
    ring.map((_, j) => {
      const southward = minus(rings[i + 2][j], rings[i][j]);
      const eastward = minus(ring[(j + 1) % ring.length], ring.at(j - 1));
      return unit(cross(southward, eastward));
    }),
  );
  const atPole = (ring) => Array(ring.length).fill(unit(mean(ring)));
  return [atPole(inner[0]), ...inner, atPole(inner.at(-1))];
}

// Moves and scales points into the unit ball.
function fitter(points) {
  const extreme = (pick) => points.reduce((a, b) => AXES.map((axis) => pick(a[axis], b[axis])));
  const centre = mean([extreme(Math.min), extreme(Math.max)]);
  const radius = points.reduce((most, point) => Math.max(most, Math.hypot(...minus(point, centre))), 0) || 1;
  return (point) => minus(point, centre).map((x) => x / radius);
}

// Each vertex is its position, its normal, and its direction on the unit sphere, which finds the field's value.
export function buildMesh(surface) {
  const { columns } = surface;
  const rings = ringsOf(surface);
  const normals = normalsOf(rings);
  const fit = fitter(rings.flat());
  const vertices = new Float32Array(rings.length * columns * 9);
  const indices = new Uint32Array((rings.length - 1) * columns * 6);
  [0, ...surface.theta, Math.PI].forEach((theta, i) => {
    for (let j = 0; j < columns; ++j) {
      const phi = (2 * Math.PI * j) / columns;
      const direction = [Math.sin(theta) * Math.cos(phi), Math.sin(theta) * Math.sin(phi), Math.cos(theta)];
      const [here, east] = [i * columns + j, i * columns + ((j + 1) % columns)];
      vertices.set([...fit(rings[i][j]), ...normals[i][j], ...direction], here * 9);
      if (i + 1 < rings.length) indices.set([here, here + columns, east, east, here + columns, east + columns], here * 6);
    }
  });
  return { vertices, indices };
}
