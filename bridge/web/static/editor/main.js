// The editor's entry point: reads the take's edit, and keeps the page in step with the service.

import { byId, setText, sleep } from "../dom.js";
import "./camera.js";
import "./content.js";
import { isUploading } from "./files.js";
import "./framing.js";
import { redraw, showCover } from "./picture.js";
import { fetchRenders } from "./renders.js";
import "./sound.js";
import { call, onUpdate, recordingName, resetAll, showNotice, state, takeUrl, update } from "./take.js";
import { keptSeconds } from "./timeline.js";

const POLL_MS = 500;

let problem = "";

document.title = `Edit ${recordingName}`;
setText(byId("name"), recordingName);
byId("notice-close").onclick = () => showNotice("");
byId("reset-all").onclick = () => confirm(`Reset every change to ${recordingName}?`) && resetAll();
document.addEventListener("visibilitychange", () => document.hidden || redraw());
addEventListener("beforeunload", (event) => (state.unsaved || isUploading()) && event.preventDefault());

onUpdate(({ edit, facts, unsaved }) => {
  const isChanged = [...document.querySelectorAll("[data-note]")].some((note) => note.textContent);
  byId("controls").disabled = !edit;
  byId("reset-all").hidden = !(isChanged || problem.includes(".edit.toml"));
  setText(byId("saved"), problem || !edit ? "" : unsaved ? "Saving…" : isChanged ? "The edit is saved beside the take." : "The take itself is never changed.");
  setText(byId("result-facts"), edit && facts ? `${keptSeconds().toFixed(1)} s · ${facts.size.join("×")}` : "");
});

// Another page, or a text editor, may have changed the edit's file.
async function fetchEdit() {
  const before = state.edit;
  const edit = await call("GET", `${takeUrl}/edit`);
  if (state.edit === before && !state.unsaved) update(before ? { edit } : { edit, atS: edit.start_s });
}

for (;;) {
  if (!document.hidden) {
    const failure = recordingName ? await fetchEdit().then(fetchRenders).catch((error) => error) : new Error("Open a recording with its Edit… button on the dashboard.");
    problem = failure?.message ?? "";
    setText(byId("offline"), problem);
    byId("offline").hidden = !problem || !state.edit;
    if (problem && !state.edit) showCover(problem, { isProblem: true });
    update();
  }
  await sleep(POLL_MS);
}
