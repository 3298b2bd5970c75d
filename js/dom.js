/**
 * A new element. Text goes in as text, never as markup: it may be a user's column name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * Set a node's text only if it differs, which preserves any selection in it.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @param {Node | string} content
 * @param {() => void} onClick
 */
export function createButton(content, onClick) {
  const node = createElement("button", "rbm-chip", content);
  node.addEventListener("click", onClick);
  return node;
}

/** @param {DataView} view */
export function getBytes(view) {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}
