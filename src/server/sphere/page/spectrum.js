import { fitCanvas } from "./dom.js";
import { roundTicks } from "./numbers.js";

const DECADES = 8;
const SERIES = ["--accent", "--number", "--comment", "--keyword", "--wrong"];
const MARGINS = { left: 40, right: 10, top: 22, bottom: 18 };

// Degree 0 is the mean, which would dwarf the pattern.
const peakOf = (power) => power.reduce((best, value, l) => (l > 0 && value > power[best] ? l : best), 1);

// Each state's power against the degree l, on a logarithmic axis.
export function drawSpectra(canvas, spectra) {
  if (!fitCanvas(canvas) || spectra.length === 0) return;
  const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
  const [right, bottom] = [canvas.clientWidth - MARGINS.right, canvas.clientHeight - MARGINS.bottom];
  const lmax = spectra[0].power.length - 1;
  const strongest = Math.max(...spectra.map(({ power }) => power[peakOf(power)]));
  const top = strongest > 0 && strongest < Infinity ? 2 * Math.ceil(Math.log10(strongest) / 2) : 0;
  const x = (l) => MARGINS.left + ((right - MARGINS.left) * l) / lmax;
  const y = (exponent) => MARGINS.top + (bottom - MARGINS.top) * Math.min((top - exponent) / DECADES, 1);
  const line = (points, color, width) => {
    Object.assign(context, { strokeStyle: style.getPropertyValue(color), lineWidth: width });
    context.beginPath();
    for (const point of points) context.lineTo(...point);
    context.stroke();
  };
  const label = (text, at, textAlign, color = "--faint") => {
    Object.assign(context, { textAlign, fillStyle: style.getPropertyValue(color) });
    context.fillText(text, ...at);
  };

  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `11px ${style.fontFamily}`, textBaseline: "middle", lineJoin: "round" });
  for (let exponent = top; exponent >= top - DECADES; exponent -= 2) {
    line([[x(0), y(exponent)], [right, y(exponent)]], "--rule", 1);
    label(`1e${exponent}`, [MARGINS.left - 6, y(exponent)], "right");
  }
  for (const l of roundTicks(0, lmax, 6).values.filter(Number.isInteger)) label(l, [x(l), bottom + 11], "center");

  const legends = spectra.map(({ name, power }) =>
    power[peakOf(power)] > 0 ? `${name} peaks at l = ${peakOf(power)}` : `${name} is constant`,
  );
  let left = MARGINS.left;
  spectra.forEach(({ power }, i) => {
    const color = SERIES[i % SERIES.length];
    line(Array.from(power, (value, l) => [x(l), y(Math.log10(value))]).slice(1), color, 1.5);
    label(legends[i], [left, 7], "left", color);
    left += context.measureText(legends[i]).width + 16;
  });
  canvas.ariaLabel = `Power by degree: ${legends.join(", ")}`;
}
