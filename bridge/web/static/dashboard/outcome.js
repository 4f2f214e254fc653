// Says what goes wrong in a recording, and how the last one ended.
// Good news passes by itself, warnings stay until the next take, and a failure stays until the operator closes it.

import { byId, formatDuration, setText } from "../dom.js";
import { showToast } from "./actions.js";

const CLOSED = "closed outcome"; // in the tab's storage, so that a reload does not bring the banner back
const MAX_SHOWN = 3; // warnings of one recording
const ENDINGS = { phone: "The phone stopped it.", app: "The app stopped it.", limit: "It reached its length." };

let shown; // the key of the last outcome, and undefined before the first status
let running = null; // { run, name } of the recording that was last seen, until its outcome comes

function summarize(warnings) {
  const earlier = warnings.length - MAX_SHOWN;
  return warnings.slice(-MAX_SHOWN).join(" ") + (earlier > 0 ? ` (${earlier} more under Warnings)` : "");
}

function showLoss(key, text, { isFailure = true } = {}) {
  if (sessionStorage.getItem(CLOSED) === key) return;
  byId("outcome").classList.toggle("failure", isFailure);
  setText(byId("outcome-text"), text);
  byId("outcome").hidden = false;
  byId("outcome-close").onclick = () => {
    sessionStorage.setItem(CLOSED, key);
    byId("outcome").hidden = true;
  };
}

function showNewOutcome(key, { name, state, seconds, warnings, reason, ended_by: endedBy }, isNews) {
  const length = formatDuration(Math.round(seconds));
  if (state === "failed") showLoss(key, `${name} failed${seconds ? ` at ${length}` : ""}. ${reason}`);
  else if (warnings.length) showLoss(key, `Saved ${name}, ${length}, with ${warnings.length > 1 ? "warnings" : "a warning"}: ${summarize(warnings)}`, { isFailure: false });
  else if (isNews) showToast(`Saved ${name}, ${length}. ${ENDINGS[endedBy] ?? ""}`, "done");
}

function showTrouble({ recording, camera, is_camera_absent: isCameraAbsent }) {
  const hasNoPicture = recording && !camera.has_picture && !isCameraAbsent;
  const advice = recording?.finishing ? "The take waits a few seconds for it." : "The take goes on.";
  const texts = [hasNoPicture && `The camera on air sends no picture. ${advice}`, recording?.warnings.length && `During this take: ${summarize(recording.warnings)}`];
  byId("take-warning").hidden = !texts.some(Boolean);
  setText(byId("take-warning"), texts.filter(Boolean).join(" "));
}

export function showOutcome(status) {
  const { last_recording: outcome, recording, run } = status;
  showTrouble(status);
  if (running && running.run !== run) showLoss(`${running.run} restart`, `The service was restarted while it recorded ${running.name}, so that recording has ended.`);
  const key = outcome && `${run} ${outcome.number}`;
  if (outcome && key !== shown) showNewOutcome(key, outcome, shown !== undefined);
  if (key !== shown || running?.run !== run) running = null;
  if (recording) running = { run, name: recording.name };
  if (recording && !byId("outcome").classList.contains("failure")) byId("outcome").hidden = true; // the list keeps its verdict
  shown = key;
}
