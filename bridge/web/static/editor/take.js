// Holds what the page knows of its take, and saves each change of the edit. The panels redraw themselves from `state`.

import { byId, requestJson, setText } from "../dom.js";

export const recordingName = new URLSearchParams(location.search).get("name") ?? "";
export const takeUrl = `/api/recordings/${encodeURIComponent(recordingName)}`;

const TIMEOUT_MS = 15000; // a service that hangs gives no error by itself
export const call = (method, url, body) => requestJson(method, url, body, { timeoutMs: TIMEOUT_MS });

export const state = {
  edit: null, // as it is stored; null until it has been read
  facts: null, // about the take with that edit; null until the first still
  frame: null, // about the still that is shown
  atS: 0, // the frame that is wanted
  isPlacingCrop: false,
  unsaved: 0, // the changes that are on their way
};

const panels = [];
export const onUpdate = (show) => panels.push(show);

export function update(changes = {}) {
  Object.assign(state, changes);
  panels.forEach((show) => show(state));
}

export function showNotice(text) {
  setText(byId("notice-text"), text);
  byId("notice").hidden = !text;
}

let last = Promise.resolve();
export const whenSaved = () => last;

// Requests go one at a time, so that each quick press of a button builds on the one before. Returns whether it worked.
function save(send) {
  update({ unsaved: state.unsaved + 1 });
  last = last.then(send).then(
    (edit) => {
      showNotice("");
      update({ edit, unsaved: state.unsaved - 1 });
      return true;
    },
    (error) => {
      showNotice(`That change was not saved. ${error.message}`);
      update({ unsaved: state.unsaved - 1 });
      return false;
    },
  );
  return last;
}

// `patch` has the keys to change, with null for those to reset. It can also be a function of the latest edit.
export const change = (patch) => save(() => call("PATCH", `${takeUrl}/edit`, typeof patch === "function" ? patch(state.edit) : patch));

export const resetAll = () => save(() => call("DELETE", `${takeUrl}/edit`));

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const rounded = (value, digits) => Number(value.toFixed(digits));
