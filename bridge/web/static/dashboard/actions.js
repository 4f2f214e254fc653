// Sends the dashboard's commands to the service, and shows short messages to the operator.

import { byId, requestJson, setText } from "../dom.js";

let toastTimer;

export function showToast(text) {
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
