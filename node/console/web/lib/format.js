// Figures and times, for people.

/** @typedef {number | string | bigint} Figure */
/** @typedef {[name: string, size: number][]} Units Smallest first. */

const WHOLE = new Intl.NumberFormat("en");
const ROUGH = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @type {Units} */
export const SIZES = ["B", "kB", "MB", "GB", "TB"].map((name, power) => [name, 1000 ** power]);
/** @type {Units} */
export const SPANS = [
  ["ms", 0.001],
  ["s", 1],
  ["min", 60],
  ["h", 3600],
  ["d", 86_400],
];

/** @param {Figure} figure */
export const count = (figure) => WHOLE.format(BigInt(figure));

/** @param {number} figure */
export const roughly = (figure) => ROUGH.format(figure);

/** @param {Figure} bytes */
export const size = (bytes) => inUnits(Number(bytes), SIZES);

/** @param {number} seconds */
export const span = (seconds) => (seconds ? inUnits(seconds, SPANS) : "0 s");

/** @param {Api.Duration | undefined} duration */
export const seconds = (duration) => Number.parseFloat(duration ?? "0");

/** @param {Api.Time | undefined} time */
export const secondsSince = (time) =>
  time ? Math.max(0, Date.now() - Date.parse(time)) / 1000 : 0;

/**
 * A span that keeps growing, to the nearest unit.
 * @param {number} elapsed Seconds.
 */
export function age(elapsed) {
  const [name, unit] = SPANS.findLast(([, unit]) => elapsed >= 2 * unit && unit >= 1) ?? SPANS[1];
  return `${count(Math.round(elapsed / unit))} ${name}`;
}

/** @param {Api.Time | undefined} time */
export const ageOf = (time) => (time ? age(secondsSince(time)) : "–");

/**
 * In the browser's time zone, and with the date unless that is today's.
 * @param {Api.Time | number} time
 */
export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(date) : `${DATE.format(date)} ${CLOCK.format(date)}`;
}

/**
 * @param {Figure} figure
 * @param {string} noun
 */
export const counted = (figure, noun) =>
  `${count(figure)} ${noun}${Number(figure) === 1 ? "" : "s"}`;

/**
 * `STATE_CATCHING_UP` after `STATE_` is "Catching up".
 * @param {string} constant
 * @param {string} prefix
 */
export function words(constant, prefix) {
  return capitalised(constant.slice(prefix.length).toLowerCase().replaceAll("_", " "));
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} text */
export const sentence = (text) => capitalised(text) + (/[.?!]$/.test(text) ? "" : ".");

/** @param {Figure[]} figures */
export const sum = (figures) => figures.map(Number).reduce((a, b) => a + b, 0);

/**
 * @param {number} figure
 * @param {Units} units
 */
function inUnits(figure, units) {
  const [name, unit] = units.findLast(([, unit]) => figure >= unit) ?? units[0];
  return `${SHORT.format(figure / unit)} ${name}`;
}
