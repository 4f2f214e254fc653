// Connects the form's fields to the edit. A field always goes back to the value that is stored.

import { byId, setText } from "../dom.js";
import { change, showNotice, state, update } from "./take.js";

const beingChanged = new WeakSet(); // an update must not overwrite what the user is typing or dragging

// `patchOf` gets the number, or null if the field was emptied.
export function onNumber(id, patchOf) {
  const input = byId(id);
  input.oninput = () => {
    beingChanged.add(input);
    if (input.type === "range") showPercent(input, input.valueAsNumber);
  };
  input.onchange = () => {
    beingChanged.delete(input);
    if (input.validity.valid) return change(patchOf(input.value === "" ? null : input.valueAsNumber));
    const range = `from ${input.min}${input.max && ` to ${input.max}`}`;
    showNotice(`“${input.labels[0].textContent}” should be a number ${range}. It has not been changed.`);
    input.value = ""; // text that is no number reads as empty, and would otherwise stay
    return update();
  };
  input.onblur = () => (input.validity.badInput ? input.onchange() : beingChanged.delete(input));
}

export function showNumber(id, value, placeholder) {
  const input = byId(id);
  if (placeholder !== undefined) input.placeholder = placeholder;
  if (beingChanged.has(input) || state.unsaved) return;
  if (input.value !== String(value ?? "")) input.value = value ?? "";
  if (input.type === "range") showPercent(input, value);
}

const showPercent = (input, share) => setText(input.nextElementSibling, `${Math.round(share * 100)}%`);

// `choices` are pairs of a value and its text. A value from an edit file that is not among them is added.
export function showChoices(id, choices, value) {
  const select = byId(id);
  const chosen = String(value ?? "");
  const all = choices.some(([one]) => String(one) === chosen) ? choices : [...choices, [chosen, chosen]];
  const key = JSON.stringify(all);
  if (select.dataset.choices !== key) select.replaceChildren(...all.map(([one, text]) => new Option(text, one)));
  if ((select.dataset.choices !== key || !state.unsaved) && select.value !== chosen) select.value = chosen;
  select.dataset.choices = key;
}

export function onChoice(id, patchOf) {
  byId(id).onchange = () => change(patchOf(byId(id).value || null));
}

// Says in a folded group what was changed in it, and offers its reset only then.
export function showGroup(id, notes, canReset = notes.some(Boolean)) {
  setText(byId(id).querySelector("[data-note]"), notes.filter(Boolean).join(", "));
  resetButton(id).hidden = !canReset;
}

export const resetButton = (id) => byId(id).querySelector("[data-reset]");

// Follows one drag of the pointer. `onEnd` gets false if the browser took the pointer away.
export function followDrag(event, onMove, onEnd = () => {}) {
  const node = event.currentTarget;
  event.stopPropagation();
  node.setPointerCapture(event.pointerId);
  node.onpointermove = onMove;
  node.onpointerup = node.onpointercancel = ({ type }) => {
    node.onpointermove = node.onpointerup = node.onpointercancel = null;
    onEnd(type === "pointerup");
  };
}
