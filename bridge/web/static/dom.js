// Small helpers for the pages. Names come from the network, so text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // or a selection would be lost at every update
}

export function clockText(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

// Keeps one copy of a template for each item. Rows are reused, so a button does not vanish under a click.
export function showList(parent, items, { template, keyOf, fill }) {
  const spare = new Map([...parent.children].map((row) => [row.dataset.key, row]));
  items.forEach((item, index) => {
    const key = String(keyOf(item));
    const row = spare.get(key) ?? byId(template).content.firstElementChild.cloneNode(true);
    spare.delete(key);
    row.dataset.key = key;
    fill((name) => row.querySelector(`[data-part="${name}"]`) ?? row, item);
    if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null);
  });
  spare.forEach((row) => row.remove());
}

// Throws the service's own words if it refuses.
export async function call(method, url, body) {
  const response = await fetch(url, { method, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("The laptop does not answer.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? `The laptop answered with ${response.status}.`);
  return reply;
}
