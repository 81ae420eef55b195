// Bodies and the values of properties, to and from text.

const HEX_COLUMNS = 16;

/** @param {Api.Base64} base64 */
export const fromBase64 = (base64) => Uint8Array.from(atob(base64), (it) => it.charCodeAt(0));

/** @param {Uint8Array} bytes */
export const toBase64 = (bytes) =>
  btoa(Array.from(bytes, (it) => String.fromCharCode(it)).join(""));

/** @param {string} text */
export const encodeText = (text) => toBase64(new TextEncoder().encode(text));

/** @param {Api.Base64} base64 */
export const byteLength = (base64) => Math.floor((base64.replace(/==?$/, "").length * 3) / 4);

/**
 * The text, unless the bytes are not UTF-8 or have control characters. They may end amid a character.
 * @param {Uint8Array} bytes
 */
export function asText(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
    return /[^\P{Cc}\t\r\n]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @param {Uint8Array} bytes */
export const hex = (bytes) => Array.from(bytes, (it) => it.toString(16).padStart(2, "0")).join(" ");

/** @param {Uint8Array} bytes */
export function hexDump(bytes) {
  const lines = [];
  for (let start = 0; start < bytes.length; start += HEX_COLUMNS) {
    const row = bytes.subarray(start, start + HEX_COLUMNS);
    const letters = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    const offset = start.toString(16).padStart(6, "0");
    lines.push(`${offset}  ${hex(row).padEnd(3 * HEX_COLUMNS)} ${letters}`);
  }
  return lines.join("\n");
}

/**
 * @param {Api.Value} value
 * @returns {{text: string, type: string}}
 */
export function describeValue(value) {
  const integer = value.intValue ?? value.uintValue;
  if (integer !== undefined) return { text: integer, type: "integer" };
  if (value.stringValue !== undefined) return { text: value.stringValue, type: "text" };
  if (value.doubleValue !== undefined) return { text: `${value.doubleValue}`, type: "double" };
  if (value.boolValue !== undefined) return { text: `${value.boolValue}`, type: "boolean" };
  if (value.bytesValue !== undefined)
    return { text: hex(fromBase64(value.bytesValue)), type: "binary" };
  if (value.timestampValue === undefined) return { text: "NULL", type: "null" };
  const time = new Date(Number(value.timestampValue));
  return { text: time.toJSON() ?? value.timestampValue, type: "time" };
}
