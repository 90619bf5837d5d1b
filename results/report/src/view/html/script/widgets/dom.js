// Builds elements. Everything from a result enters the page as a text node, never as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return fill(node, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  return parent;
}

/**
 * The key finds the button again after the page is redrawn.
 * @param {string} key
 * @param {Record<string, string | number | boolean>} attributes
 * @param {() => void} onclick
 * @param {Child[]} children
 */
export function button(key, attributes, onclick, ...children) {
  const node = element("button", { type: "button", "data-key": key, ...attributes }, ...children);
  return Object.assign(node, { onclick });
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} key
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(key, label, text) {
  const node = button(key, { class: "action", "aria-live": "polite" }, copy, label);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text());
      node.textContent = "Copied";
      setTimeout(() => fill(node, label), 1500);
    } catch {
      // A page from a plain HTTP server has no clipboard.
      prompt("Copy this:", text());
    }
  }
  return node;
}

/**
 * Redraws, and gives the focus to the successor of the element that had it, or else to the nearest
 * place that is marked as a home for it.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const key = focused?.getAttribute("data-key");
  const section = focused?.closest("section");
  draw();
  if (!key || (focused?.isConnected && focused.getClientRects().length > 0)) return;
  const heirs = [
    document.querySelector(`[data-key="${CSS.escape(key)}"]`),
    section?.querySelector("[data-home]"),
    document.querySelector("[data-home]"),
  ];
  const heir = heirs.find((node) => node && node.getClientRects().length > 0);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
