// Rendering a take again: the choices, and the progress.

import { byId, setText } from "../dom.js";
import { act } from "./actions.js";

let cameraCount = 1;

export function showRender({ render, cameras }) {
  cameraCount = cameras.length;
  byId("rendering").hidden = !render;
  if (!render) return;
  const isRunning = render.state === "running";
  setText(byId("render-text"), `${render.name}: ${render.text}`);
  byId("render-text").classList.toggle("warn", render.state === "failed");
  Object.assign(byId("render-share"), { hidden: !isRunning, value: render.share });
  Object.assign(byId("render-cancel"), { hidden: !isRunning, onclick: () => act("DELETE", "/api/render") });
}

export function offerRender(name, url) {
  const dialog = byId("render-form");
  const form = dialog.querySelector("form");
  const { crop, camera, delay_ms: delay, current_scene: currentScene } = form.elements;
  const numbers = Array.from({ length: cameraCount > 1 ? cameraCount : 0 }, (_, index) => index + 1);
  camera.replaceChildren(new Option("As it was cut", ""), ...numbers.map((n) => new Option(`Camera ${n}`, n)), new Option("Wearer’s view", "wearer"));
  setText(byId("render-name"), name);
  byId("render-close").onclick = () => dialog.close();
  form.onsubmit = () => {
    act("POST", `${url}/render`, {
      crop: crop.value || null,
      camera: Number(camera.value) || camera.value || null,
      delay_ms: delay.value === "" ? null : Number(delay.value),
      current_scene: currentScene.checked,
    });
  };
  dialog.showModal();
}
