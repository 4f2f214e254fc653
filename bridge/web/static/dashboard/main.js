// The dashboard's entry point: polls the service's status a few times a second, and updates each panel.

import { byId, requestJson, setText, sleep } from "../dom.js";
import { showPreview } from "../viewer.js";
import { ignoreSecondClicks } from "./actions.js";
import { showCameras } from "./cameras.js";
import { showHeadsets, showObjects, showWaitingHeadsets } from "./headsets.js";
import { startLayout } from "./layout.js";
import { showModels } from "./models.js";
import { showNudges } from "./nudges.js";
import { showOutcome } from "./outcome.js";
import { showPlan } from "./plan.js";
import { showProgramme } from "./programme.js";
import { showBooth, showDisk, showRecorder, suspendRecorder } from "./recorder.js";
import { showRecordings } from "./recordings.js";
import { showRender } from "./render.js";
import { showChecklist, showPhone } from "./setup.js";
import { showSync } from "./sync.js";

const TIMEOUT_MS = 5000; // a service that hangs, or a network that has dropped, gives no error by itself
const PANELS = [showProgramme, showCameras, showRecorder, showOutcome, showSync, showDisk, showBooth, showRender, showPhone, showChecklist, showHeadsets, showWaitingHeadsets, showNudges, showObjects, showModels, showPlan];

async function poll(url, everyMs, show, showError = () => {}) {
  for (;;) {
    // A panel that fails is reported, and must not end the polling.
    if (!document.hidden) await requestJson("GET", url, undefined, { timeoutMs: TIMEOUT_MS }).then(show, showError).catch(reportError);
    await sleep(everyMs);
  }
}

// With `isBlind`, nothing that the service last said is known to hold. A recording goes on while only the relay hangs.
function showOffline(text, isBlind) {
  document.body.classList.toggle("offline", isBlind);
  if (isBlind) suspendRecorder();
  byId("offline").hidden = !text;
  setText(byId("offline"), text);
}

let lastStatus = null;

function showStatus(status) {
  lastStatus = status;
  PANELS.forEach((show) => show(status));
  showOffline(status.stalled.length ? `The service’s ${status.stalled[0]} process does not answer. If it stays so, the service restarts it.` : "", status.stalled.includes("studio"));
}

function showNoStatus(error) {
  const cause = error.status ? error.message : "The service is not running, or cannot be reached. This page carries on when it is back.";
  showOffline(lastStatus?.recording ? `${cause} It was recording ${lastStatus.recording.name}.` : cause, true);
}

startLayout();
ignoreSecondClicks();
poll("/api/status", 250, showStatus, showNoStatus);
poll("/api/recordings", 1000, showRecordings);
showPreview(byId("screen"), () => "/api/preview?size=small");
