/** The playground's ways to touch the page. Text only ever goes in as text. */

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [_type] for the type checker
 */
export function find(selector, _type) {
  return /** @type {T} */ (document.querySelector(selector));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * @param {Node | string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick) {
  return Object.assign(make("button", "", label), { type: "button", onclick });
}
