// Shows the progress of the renders.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

export function showRender({ render, waiting_renders: waiting }) {
  byId("waiting-renders").hidden = !waiting.length;
  showList(byId("waiting-renders"), waiting, {
    template: "waiting-render",
    keyOf: (name) => name,
    fill(part, name) {
      setText(part("text"), `${name} is waiting`);
      part("cancel").onclick = () => sendCommand("DELETE", "/api/render", { name });
    },
  });
  byId("rendering").hidden = !render;
  showList(byId("render-warnings"), render?.warnings.filter((text) => text !== render.text) ?? [], {
    template: "render-warning",
    keyOf: (text) => text,
    fill: (part, text) => setText(part("text"), text),
  });
  if (!render) return;
  const isRunning = render.state === "running";
  setText(byId("render-text"), `${render.name}: ${render.is_paused ? "Paused while a take is recorded" : render.text}`);
  byId("render-text").classList.toggle("warn", render.state === "failed" || render.warnings.length > 0);
  Object.assign(byId("render-share"), { hidden: !isRunning, value: render.share });
  Object.assign(byId("render-cancel"), { hidden: !isRunning, onclick: () => sendCommand("DELETE", "/api/render", { name: render.name }) });
}
