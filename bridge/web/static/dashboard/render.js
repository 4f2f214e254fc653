// Shows the dialog that starts a render of a take, and the render's progress.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

let cameraCount = 1;

export function showRender({ render, waiting_renders: waiting, cameras }) {
  byId("waiting-renders").hidden = !waiting.length;
  showList(byId("waiting-renders"), waiting, {
    template: "waiting-render",
    keyOf: (name) => name,
    fill(part, name) {
      setText(part("text"), `${name} is waiting`);
      part("cancel").onclick = () => sendCommand("DELETE", "/api/render", { name });
    },
  });
  cameraCount = cameras.length;
  byId("rendering").hidden = !render;
  showList(byId("render-warnings"), render?.warnings.filter((text) => text !== render.text) ?? [], {
    template: "render-warning",
    keyOf: (text) => text,
    fill: (part, text) => setText(part("text"), text),
  });
  if (!render) return;
  const isRunning = render.state === "running";
  setText(byId("render-text"), `${render.name}: ${render.text}`);
  byId("render-text").classList.toggle("warn", render.state === "failed" || render.warnings.length > 0);
  Object.assign(byId("render-share"), { hidden: !isRunning, value: render.share });
  Object.assign(byId("render-cancel"), { hidden: !isRunning, onclick: () => sendCommand("DELETE", "/api/render", { name: render.name }) });
}

function showHeadsets(names) {
  showList(byId("render-headsets"), names, {
    template: "render-headset",
    keyOf: (name) => name,
    fill(part, name) {
      setText(part("name"), `Leave out headset ${name}`);
      Object.assign(part("box"), { value: name, checked: false });
    },
  });
}

export async function openRenderDialog(name, url) {
  const dialog = byId("render-form");
  const form = dialog.querySelector("form");
  const { crop, camera, delay_ms: delay, current_scene: currentScene } = form.elements;
  form.reset(); // it may hold the choices for another take
  const numbers = Array.from({ length: cameraCount > 1 ? cameraCount : 0 }, (_, index) => index + 1);
  camera.replaceChildren(new Option("As it was cut", ""), ...numbers.map((n) => new Option(`Camera ${n}`, n)), new Option("Wearer’s view", "wearer"));
  setText(byId("render-name"), name);
  byId("render-close").onclick = () => dialog.close();
  form.onsubmit = () => {
    sendCommand("POST", `${url}/render`, {
      crop: crop.value || null,
      camera: Number(camera.value) || camera.value || null,
      delay_ms: delay.value === "" ? null : Number(delay.value),
      current_scene: currentScene.checked,
      without_headsets: new FormData(form).getAll("without_headsets"),
    });
  };
  showHeadsets([]);
  dialog.showModal();
  const headsets = await sendCommand("GET", `${url}/headsets`);
  // The log of a long take is slow to read, and the form may by now be for another recording.
  if (byId("render-name").textContent === name && headsets?.length > 1) showHeadsets(headsets);
}
