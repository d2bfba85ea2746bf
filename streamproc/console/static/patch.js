// Makes an element like another by small changes, so that focus, scrolling and typed text survive.
// An element with data-own is drawn by a script, and is left alone.
export function patch(present, wanted) {
  if (present.nodeType !== Node.ELEMENT_NODE) {
    if (present.data !== wanted.data) present.data = wanted.data;
    return;
  }
  if ("own" in present.dataset) return;
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  const unused = new Map([...present.childNodes].map((child) => [identity(child), []]));
  for (const child of present.childNodes) unused.get(identity(child)).push(child);
  const children = [...wanted.childNodes].map((child) => {
    const match = unused.get(identity(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const child of [...unused.values()].flat()) {
    if (child.classList?.contains("js-plotly-plot")) Plotly.purge(child);
    child.remove();
  }
  const focused = document.activeElement;
  children.forEach((child, place) => {
    if (present.childNodes[place] !== child) present.insertBefore(child, present.childNodes[place] ?? null);
  });
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function identity(node) {
  return `${node.nodeName}#${node.id ?? ""}`;
}
