// Element creation and lookup.

export const getElement = (id) => document.getElementById(id);

// Strings in `children` become text nodes, so a post's text is never parsed as HTML. Falsy children are skipped.
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Return a link that opens `url` in a new tab, or only `label` if `url` is not an http or https URL.
export function createExternalLink(url, label) {
  const parsedUrl = URL.parse(url ?? "");
  if (!["http:", "https:"].includes(parsedUrl?.protocol)) return label;
  return createElement("a", { href: parsedUrl.href, target: "_blank", rel: "noopener noreferrer" }, label);
}

export const createErrorMessage = (message) => createElement("p", { className: "error" }, message);

export function createButton(label, onclick, properties = {}) {
  return createElement("button", { type: "button", onclick, ...properties }, label);
}

export function createCheckbox(id, label, isChecked, onchange) {
  const checkbox = createElement("input", {
    id,
    type: "checkbox",
    ariaLabel: label,
    defaultChecked: isChecked,
    onchange,
  });
  return createElement("label", {}, checkbox);
}

// Return `items` on one line. Each is isolated, so right-to-left text in one cannot reorder the others.
export function createInlineList(...items) {
  const children = items.filter(Boolean).map((item) => createElement("bdi", {}, item));
  return createElement("p", { className: "inline-list muted" }, ...children);
}

// Make the children of `parent` equal to `children`. Nodes with unchanged attributes are kept, with their event
// handlers, which preserves a click in progress and the text selection. So give each control a unique `id`.
export function updateChildren(parent, ...children) {
  const focusedId = document.activeElement?.id;
  patchChildren(parent, children.filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child))));
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}

function patchChildren(parent, newNodes) {
  const oldNodes = [...parent.childNodes];
  for (const [index, newNode] of newNodes.entries()) {
    const oldNode = oldNodes[index];
    if (!oldNode) parent.append(newNode);
    else if (oldNode === newNode || oldNode.isEqualNode(newNode)) continue;
    else if (oldNode.cloneNode().isEqualNode(newNode.cloneNode())) patchChildren(oldNode, [...newNode.childNodes]);
    else oldNode.replaceWith(newNode);
  }
  for (const oldNode of oldNodes.slice(newNodes.length)) oldNode.remove();
}
