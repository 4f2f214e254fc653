// Makes a control's HTTP call, and shows the service's words if it refuses.

import { byId, call, setText } from "../dom.js";

let toastTimer;

export function toast(text) {
  setText(byId("toast"), text);
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}

export async function act(method, url, body) {
  try {
    return await call(method, url, body);
  } catch (error) {
    toast(error.message);
    return null;
  }
}
