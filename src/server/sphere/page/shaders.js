// Both programs find each pixel's direction on the unit sphere, and colour it by the field there. A direction,
// unlike a pair of angles, has no seam and is the same all around a pole.

const PAINT = `#version 300 es
precision highp float;
precision highp int;
const float PI = 3.14159265359;

uniform highp sampler2D field;
uniform sampler2D colormap;
uniform vec2 rowAngles;  // Of the first and last rows. Gauss's latitudes are evenly spaced to 2% of a row.
uniform vec2 limits;
uniform bool graticule;
uniform bool picking;    // Write the angles instead of a colour, in 16 bits each, with 0 left for a miss.
out vec4 color;

vec4 cubicWeights(vec4 nodes, float x) {
  vec4 d = x - nodes;
  return d.yzwx * d.zwxy * d.wxyz / ((nodes - nodes.yzwx) * (nodes - nodes.zwxy) * (nodes - nodes.wxyz));
}

// Cubic along the circle of latitude, and along the meridian, which goes on past a pole on the other side.
float valueAt(float theta, float phi) {
  ivec2 size = textureSize(field, 0);
  float spacing = (rowAngles.y - rowAngles.x) / float(size.y - 1);
  int firstRow = int(floor((theta - rowAngles.x) / spacing)) - 1;
  float column = phi / (2.0 * PI) * float(size.x);
  ivec4 columns = int(column) + size.x + ivec4(-1, 0, 1, 2);
  vec4 weights = cubicWeights(vec4(-1, 0, 1, 2), fract(column));
  vec4 angles, values;
  for (int k = 0; k < 4; ++k) {
    int wanted = firstRow + k;
    int row = wanted < 0 ? -1 - wanted : min(wanted, 2 * size.y - 1 - wanted);
    float angle = rowAngles.x + float(row) * spacing;
    angles[k] = wanted < 0 ? -angle : wanted >= size.y ? 2.0 * PI - angle : angle;
    ivec4 at = (columns + (row == wanted ? 0 : size.x / 2)) % size.x;
    values[k] = dot(weights, vec4(texelFetch(field, ivec2(at.x, row), 0).r, texelFetch(field, ivec2(at.y, row), 0).r,
                                  texelFetch(field, ivec2(at.z, row), 0).r, texelFetch(field, ivec2(at.w, row), 0).r));
  }
  return dot(cubicWeights(angles, theta), values);
}

// How much of the pixel the circle dot(direction, axis) = height covers.
float circle(vec3 direction, vec3 axis, float height) {
  float pixel = length(vec2(dot(dFdx(direction), axis), dot(dFdy(direction), axis)));
  return 1.0 - smoothstep(0.0, 1.1 * pixel + 1e-9, abs(dot(direction, axis) - height));
}

vec4 paint(vec3 direction, float light, float gloss, float cover) {
  float theta = atan(length(direction.xy), direction.z);
  float phi = direction.xy == vec2(0) ? 0.0 : mod(atan(direction.y, direction.x), 2.0 * PI);
  if (picking) {
    uvec2 code = uvec2(1.5 + vec2(theta / PI, phi / (2.0 * PI)) * 65534.0);
    return cover > 0.0 ? vec4(code >> 8, code & 255u) / 255.0 : vec4(0);
  }
  float level = (valueAt(theta, phi) - limits.x) / (limits.y - limits.x);
  vec3 rgb = textureLod(colormap, vec2((0.5 + 255.0 * level) / 256.0, 0.5), 0.0).rgb;
  if (graticule) {
    vec2 nearest = round(vec2(theta, phi) / (PI / 6.0)) * (PI / 6.0);
    float line = max(circle(direction, vec3(0, 0, 1), cos(clamp(nearest.x, PI / 6.0, 5.0 * PI / 6.0))),
                     circle(direction, vec3(-sin(nearest.y), cos(nearest.y), 0), 0.0));
    rgb = mix(rgb, vec3(dot(rgb, vec3(0.3, 0.6, 0.1)) < 0.55 ? 1.0 : 0.0), 0.5 * line);
  }
  return vec4(min(rgb * light + gloss, 1.0), 1.0) * cover;
}
`;

export const GLOBE = {
  vertex: `#version 300 es
uniform mat3 rotation;
uniform vec2 scale;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec3 direction;
out vec3 turnedNormal;
out vec3 sphereDirection;

void main() {
  vec3 turned = rotation * position;
  gl_Position = vec4(turned.xy * scale, -0.9 * turned.z, 1.0);
  turnedNormal = rotation * normal;
  sphereDirection = direction;
}`,
  fragment: `${PAINT}
in vec3 turnedNormal;
in vec3 sphereDirection;

void main() {
  const vec3 lamp = normalize(vec3(-0.35, 0.45, 0.82));
  vec3 normal = normalize(gl_FrontFacing ? turnedNormal : -turnedNormal);
  float light = 0.5 + 0.5 * max(dot(normal, lamp), 0.0);
  float gloss = 0.08 * pow(max(dot(normal, normalize(lamp + vec3(0, 0, 1))), 0.0), 40.0);
  color = paint(normalize(sphereDirection), light, gloss, 1.0);
}`,
};

export const MAP = {
  vertex: `#version 300 es
uniform vec2 scale;
uniform float lift;
out vec2 place;  // The map spans -1 to 1 both ways.

void main() {
  vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;
  gl_Position = vec4(corner, 0.0, 1.0);
  place = corner / scale + vec2(0.0, lift);
}`,
  fragment: `${PAINT}
uniform bool mollweide;
uniform float centralLongitude;
in vec2 place;

void main() {
  float y = clamp(place.y, -0.999999, 0.999999);
  float halfWidth = mollweide ? sqrt(1.0 - y * y) : 1.0;
  float latitude = mollweide ? asin(clamp(2.0 * (asin(y) + y * halfWidth) / PI, -1.0, 1.0)) : y * PI / 2.0;
  float longitude = centralLongitude + PI * clamp(place.x / halfWidth, -1.0, 1.0);
  float reach = mollweide ? length(place) : max(abs(place.x), abs(place.y));
  float cover = clamp((1.0 - reach) / max(fwidth(reach), 1e-9) + 0.5, 0.0, 1.0);
  color = paint(vec3(cos(latitude) * vec2(cos(longitude), sin(longitude)), sin(latitude)), 1.0, 0.0, cover);
}`,
};
