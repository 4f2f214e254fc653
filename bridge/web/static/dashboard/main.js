// The dashboard's entry point: polls the service's status a few times a second, and updates each panel.

import { byId, requestJson, sleep } from "../dom.js";
import { showPreview } from "../viewer.js";
import { showCameras, showProgramme } from "./cameras.js";
import { showHeadsets, showObjects, showWaitingHeadsets } from "./headsets.js";
import { showModels } from "./models.js";
import { showPlan } from "./plan.js";
import { showRecorder } from "./recorder.js";
import { showDisk, showRecordings } from "./recordings.js";
import { showRender } from "./render.js";
import { showChecklist, showPhone } from "./setup.js";

async function poll(url, everyMs, show) {
  for (;;) {
    const reply = document.hidden ? undefined : await requestJson("GET", url).catch(() => null);
    if (reply !== undefined) byId("offline").hidden = reply !== null;
    if (reply) show(reply);
    await sleep(everyMs);
  }
}

const PANELS = [showProgramme, showCameras, showRecorder, showDisk, showRender, showPhone, showChecklist, showHeadsets, showWaitingHeadsets, showObjects, showModels, showPlan];

poll("/api/status", 250, (status) => PANELS.forEach((show) => show(status)));
poll("/api/recordings", 1000, showRecordings);
showPreview(byId("screen"), () => "/api/preview?size=small");
