// The figures that this tab has seen lately. Longer memory is Prometheus's job.

/** @typedef {{time: number, values: number[]}} Sample NaN stands for no value. */

export const KEPT_MS = 15 * 60_000;
const MAX_SERIES = 100;

/** @type {Map<string, Sample[]>} The one that was added to last comes last. */
const all = new Map();

/**
 * @param {string} name
 * @param {number[]} values
 */
export function record(name, values) {
  const time = Date.now();
  const earlier = (all.get(name) ?? []).filter((sample) => time - sample.time < KEPT_MS);
  const samples = [...earlier, { time, values }];
  all.delete(name);
  all.set(name, samples);
  if (all.size > MAX_SERIES) all.delete([...all.keys()][0]);
  return samples;
}

/**
 * How fast totals rose from each sample to the next, by the second.
 * @param {Sample[]} samples
 * @returns {Sample[]}
 */
export function rates(samples) {
  return samples.slice(1).map(({ time, values }, index) => {
    const before = samples[index];
    const rises = values.map((value, at) => Math.max(0, value - before.values[at]));
    return { time, values: rises.map((rise) => (1000 * rise) / Math.max(1, time - before.time)) };
  });
}

export const forgetSeries = () => all.clear();
