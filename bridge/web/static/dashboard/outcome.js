// Says how the last recording ended. Good news passes by itself, and a loss stays until the operator closes it.

import { byId, formatDuration, setText } from "../dom.js";
import { showToast } from "./actions.js";

const CLOSED = "closed outcome"; // in the tab's storage, so that a reload does not bring the banner back
const ENDINGS = { phone: "The phone stopped it.", app: "The app stopped it.", limit: "It reached its length." };

let shown; // the key of the last outcome, and undefined before the first status
let running = null; // { run, name } of the recording that was last seen, until its outcome comes

function showLoss(key, text) {
  if (sessionStorage.getItem(CLOSED) === key) return;
  setText(byId("outcome-text"), text);
  byId("outcome").hidden = false;
  byId("outcome-close").onclick = () => {
    sessionStorage.setItem(CLOSED, key);
    byId("outcome").hidden = true;
  };
}

function showNewOutcome(key, { name, state, seconds, missing_s: missing, reason, ended_by: endedBy }, isNews) {
  const length = formatDuration(Math.round(seconds));
  if (state === "failed") showLoss(key, `${name} failed${seconds ? ` at ${length}` : ""}. ${reason}`);
  else if (missing) showLoss(key, `${name} is saved, but its last ${missing.toFixed(0)} s never came from the camera.`);
  else if (isNews) showToast(`Saved ${name}, ${length}. ${ENDINGS[endedBy] ?? ""}`, "done");
}

export function showOutcome({ last_recording: outcome, recording, run }) {
  if (running && running.run !== run) showLoss(`${running.run} restart`, `The service was restarted while it recorded ${running.name}, so that recording has ended.`);
  const key = outcome && `${run} ${outcome.number}`;
  if (outcome && key !== shown) showNewOutcome(key, outcome, shown !== undefined);
  if (key !== shown || running?.run !== run) running = null;
  if (recording) running = { run, name: recording.name };
  shown = key;
}
