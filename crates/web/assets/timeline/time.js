// Formats durations, and chooses the ticks of the ruler.

/** @type {[number, string][]} */
const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** @param {number} nanoseconds */
const unitOf = (nanoseconds) => UNITS.find(([size]) => Math.abs(nanoseconds) >= 0.9995 * size) ?? [1, "ns"];

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const [size, name] = unitOf(nanoseconds);
  return `${Number((nanoseconds / size).toPrecision(3))} ${name}`;
}

/**
 * Returns round times for the ruler. The first is labelled with its absolute time and, at fine scales, the others with
 * their distance from it.
 * @param {number} from
 * @param {number} to
 * @param {number} maxTicks
 */
export function ticks(from, to, maxTicks) {
  const minStep = Math.max(1, (to - from) / maxTicks);
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
  const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
  const first = Math.ceil(from / step) * step;
  return Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => {
    const time = first + index * step;
    const isAbsolute = index === 0 || decimals <= 3;
    return { time, text: isAbsolute ? `${(time / 1e9).toFixed(decimals)} s` : `+${duration(index * step)}` };
  });
}
