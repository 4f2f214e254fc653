// The Render button, and the progress, warnings and results of this take's renders.

import { byId, setText, showList } from "../dom.js";
import { play } from "../player.js";
import { withAdvice } from "./advice.js";
import { isUploading } from "./files.js";
import { call, onUpdate, showNotice, takeUrl, update, whenSaved } from "./take.js";

let renders = [];
let isQueueing = false;

const isUnfinished = ({ state }) => state === "waiting" || state === "running";

export async function fetchRenders() {
  renders = await call("GET", `${takeUrl}/renders`);
  update();
}

async function send(method, url, body) {
  try {
    await call(method, url, body);
    await fetchRenders();
  } catch (error) {
    showNotice(error.message);
  }
}

byId("render").onclick = async () => {
  isQueueing = true;
  update({ isPlacingCrop: false });
  await whenSaved();
  await send("POST", `${takeUrl}/render`, {});
  isQueueing = false;
  update();
  byId("renders").parentElement.scrollTo(0, 0);
};

function textOf({ state, text, warnings, is_paused: isPaused, is_current: isCurrent }) {
  if (state === "waiting") return "waits for another render.";
  if (state === "running") return isPaused ? "is paused while a take is recorded." : `${text}…`;
  if (state === "done") return `is ready${warnings.length ? ", with warnings" : ""}.${isCurrent ? "" : " It differs from this edit."}`;
  return state === "failed" ? `failed: ${withAdvice(text)}` : "was cancelled.";
}

function fillRow(part, render) {
  const { name, state, share, warnings } = render;
  const url = `/api/recordings/${encodeURIComponent(name)}`;
  setText(part("name"), name);
  setText(part("text"), textOf(render));
  part("text").className = state === "failed" || warnings.length ? "warn" : "dim";
  Object.assign(part("share"), { hidden: state !== "running", value: share });
  Object.assign(part("cancel"), { hidden: !isUnfinished(render), onclick: () => send("DELETE", "/api/render", { name }) });
  showList(part("warnings"), [...new Set(warnings)], { template: "line", keyOf: (text) => text, fill: (line, text) => setText(line(), withAdvice(text)) });
  part("result").hidden = state !== "done";
  part("play").onclick = () => play(url);
  part("download").href = `${url}?download`;
}

onUpdate(({ edit }) => {
  // Earlier results are in the dashboard's list.
  const lastEnded = renders.findLast((one) => !isUnfinished(one));
  const shown = [...renders.filter(isUnfinished), lastEnded].filter(Boolean);
  const unique = shown.filter((one, index) => shown.findIndex(({ name }) => name === one.name) === index);
  showList(byId("renders"), unique, { template: "render-row", keyOf: ({ name }) => name, fill: fillRow });
  const isRendering = renders.some((one) => isUnfinished(one) && one.is_current);
  byId("render").disabled = !edit || isQueueing || isRendering || isUploading();
  setText(byId("render"), isRendering ? "Rendering" : "Render");
});
