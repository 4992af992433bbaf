// Turns a distribution's quantiles into a histogram.

const BINS = 36;

export const LEVELS = Array.from({ length: 199 }, (_, index) => (index + 1) / 200);

/**
 * `points` are the quantiles at LEVELS, and `spanned` those that the bins must cover. A stepped column's bins
 * each hold the same number of steps.
 */
export function histogram(points, step, spanned = points) {
  // Without the outermost, or long tails would squeeze the rest.
  const [low, high] = spanned.length > 4 ? [spanned[1], spanned.at(-2)] : [spanned[0], spanned.at(-1)];
  const smooth = (high - low) / BINS;
  const width = step ? step * Math.max(Math.ceil(smooth / step), 1) : smooth || Math.abs(low) / 100 || 1;
  const start = low - (step || width) / 2;
  const centres = Array.from(
    { length: Math.floor((high - start) / width) + 1 },
    (_, bin) => start + (bin + 0.5) * width,
  );
  const shares = centres.map((centre) => cdf(points, centre + width / 2) - cdf(points, centre - width / 2));
  return { centres, shares, width };
}

function cdf(points, x) {
  const above = points.findIndex((point) => point > x);
  if (above <= 0) return above === 0 ? 0 : 1;
  const part = (x - points[above - 1]) / (points[above] - points[above - 1]);
  return LEVELS[above - 1] + part * LEVELS[0];
}
