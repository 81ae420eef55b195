// Makes elements and brings them up to date. Nothing here or elsewhere parses a string as markup.

/** @typedef {(event: Event) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | undefined | Handler>} Attributes */

/** @type {WeakMap<EventTarget, Map<string, Handler>>} */
const handlers = new WeakMap();

/**
 * An element. An attribute such as `onclick` takes a function.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...(Attributes | Content)} parts
 */
export function h(tag, ...parts) {
  return fill(document.createElement(tag), parts);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {...(Attributes | Content)} parts
 */
export function svg(tag, ...parts) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parts);
}

/**
 * Replaces what `element` holds.
 * @param {Element} element
 * @param {...Content} content
 */
export function show(element, ...content) {
  element.replaceChildren();
  fill(element, content);
}

/**
 * The same, but keeps the elements that stay, and with them focus, selection and scrolling. The new
 * ones may be discarded, so their handlers must not refer to them.
 * @param {Element} element
 * @param {...Content} content
 */
export function update(element, ...content) {
  updateChildren(element, h("div", content));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {(Attributes | Content)[]} parts
 */
function fill(element, parts) {
  for (const part of parts) {
    if (Array.isArray(part)) fill(element, part);
    else if (part instanceof Node) element.append(part);
    else if (typeof part === "string" || typeof part === "number") element.append(String(part));
    else if (part) for (const [name, value] of Object.entries(part)) set(element, name, value);
  }
  return element;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function set(element, name, value) {
  if (typeof value === "function") {
    const type = name.slice("on".length);
    handlers.set(element, (handlers.get(element) ?? new Map()).set(type, value));
    element.addEventListener(type, dispatch);
  } else if (value !== false && value !== undefined) {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * @this {Element}
 * @param {Event} event
 */
function dispatch(event) {
  handlers.get(this)?.get(event.type)?.(event);
}

/**
 * @param {Element} present
 * @param {Element} wanted
 */
function updateChildren(present, wanted) {
  const [old, fresh] = [[...present.childNodes], [...wanted.childNodes]];
  for (const surplus of old.slice(fresh.length)) surplus.remove();
  for (const [index, child] of fresh.entries()) {
    const earlier = old[index];
    if (!earlier) present.append(child);
    else if (earlier.nodeName !== child.nodeName) earlier.replaceWith(child);
    else if (earlier instanceof Element && child instanceof Element) updateElement(earlier, child);
    else if (earlier.nodeValue !== child.nodeValue) earlier.nodeValue = child.nodeValue;
  }
}

/**
 * @param {Element} present
 * @param {Element} wanted
 */
function updateElement(present, wanted) {
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  handlers.delete(present);
  for (const [type, handler] of handlers.get(wanted) ?? []) set(present, `on${type}`, handler);
  updateChildren(present, wanted);
}
