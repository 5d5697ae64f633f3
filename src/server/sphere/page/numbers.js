export const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

export const formatCount = (count) => Math.round(count).toLocaleString("en-US");

// With the digits that show `value` to within `resolution`.
export function formatNumber(value, resolution) {
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) <= resolution / 2) return "0";
  const exponent = Math.floor(Math.log10(Math.abs(value)));
  const more = clamp(exponent - Math.floor(Math.log10(resolution) + 1e-9), 0, 7);
  return exponent < -4 || exponent > 6 ? value.toExponential(more) : value.toFixed(Math.max(more - exponent, 0));
}

// About `count` round values from low to high, and the distance between them.
export function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const spacing = decade * [1, 2, 5, 10].find((factor) => factor * decade * 1.3 >= rough);
  const first = Math.ceil(low / spacing);
  const length = clamp(Math.floor(high / spacing) - first + 1, 0, 2 * count);
  return { spacing, values: Array.from({ length }, (_, i) => (first + i) * spacing) };
}
