// Helpers that all the pages share. Names come from the network, so text is never inserted as HTML.

export const byId = (id) => document.getElementById(id);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // otherwise every update would clear the user's selection
}

export function formatDuration(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

// Shows one copy of a <template> for each item. Rows are reused, so that a button does not vanish under a click.
// `fill(part, item)` updates a row: `part(name)` gives its element with that `data-part`, and `part()` the row itself.
export function showList(parent, items, { template, keyOf, fill }) {
  const unused = new Map([...parent.children].map((row) => [row.dataset.key, row]));
  const counts = new Map(); // two items with one key must not share a row
  items.forEach((item, index) => {
    const name = String(keyOf(item));
    const repeats = counts.get(name) ?? 0;
    counts.set(name, repeats + 1);
    const key = repeats ? `${name}\n${repeats}` : name;
    const row = unused.get(key) ?? byId(template).content.firstElementChild.cloneNode(true);
    unused.delete(key);
    row.dataset.key = key;
    fill((name) => row.querySelector(`[data-part="${name}"]`) ?? row, item);
    if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null);
  });
  unused.forEach((row) => row.remove());
}

// Makes an HTTP request to the service, and returns its JSON reply. If the service refuses, it throws the service's message.
// That error has the reply's `status`, which is missing if the service did not answer at all, or not within `timeoutMs`.
export async function requestJson(method, url, body, { timeoutMs } = {}) {
  const signal = timeoutMs && AbortSignal.timeout?.(timeoutMs);
  const response = await fetch(url, { method, body: body && JSON.stringify(body), signal }).catch(() => {
    throw new Error("The laptop does not answer.");
  });
  const reply = await response.json().catch(() => undefined);
  if (response.ok && reply !== undefined) return reply;
  if (response.ok) throw new Error("The laptop's answer was cut short.");
  throw Object.assign(new Error(reply?.error ?? `The laptop answered with ${response.status}.`), { status: response.status });
}

export const SECOND_PRESS_MS = 700; // longer than a double click or a double tap

// Wraps the action of a button whose meaning changes when it is pressed, such as Record and Stop. A press is ignored while
// the last one is being carried out, and for a moment after it. Call this once for each button, and not at each update.
export function singlePress(action) {
  let isBusy = false;
  let pressedAt = -Infinity;
  return async (...values) => {
    if (isBusy || performance.now() - pressedAt < SECOND_PRESS_MS) return;
    [isBusy, pressedAt] = [true, performance.now()];
    try {
      await action(...values);
    } finally {
      isBusy = false;
    }
  };
}
