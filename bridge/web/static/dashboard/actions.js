// Sends the dashboard's commands to the service, and shows short messages to the operator.

import { byId, requestJson, setText } from "../dom.js";

let toastTimer;

// `tone` is "done" for good news.
export function showToast(text, tone = "") {
  byId("toast").className = tone;
  setText(byId("toast"), text);
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}

// Returns the service's reply. If the service refuses, it shows the reason and returns null.
export async function sendCommand(method, url, body) {
  try {
    return await requestJson(method, url, body);
  } catch (error) {
    showToast(error.message);
    return null;
  }
}

// After the first click of a double click, a button may mean the opposite, or another row's button may be in its place.
export function ignoreSecondClicks() {
  const ignore = (event) => event.detail > 1 && event.target.closest("button:not([data-nudge])") && event.stopPropagation();
  document.addEventListener("click", ignore, { capture: true });
}
