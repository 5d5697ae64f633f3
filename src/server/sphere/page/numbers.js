export const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

export const formatCount = (count) => Math.round(count).toLocaleString("en-US");

// The fewest digits that show `value` to within `resolution`.
export function formatNumber(value, resolution = Math.abs(value) * 1e-4) {
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) <= resolution / 2) return "0";
  const exponent = Math.floor(Math.log10(Math.abs(value)));
  const digits = clamp(exponent - Math.floor(Math.log10(resolution)) + 1, 1, 9);
  const rounded = Number(value.toPrecision(digits));
  return exponent < -4 || exponent > 6 ? rounded.toExponential() : String(rounded);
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
