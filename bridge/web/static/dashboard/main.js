// The dashboard: asks for the service's status a few times a second, and shows it.

import { byId, call, sleep } from "../dom.js";
import { showComposite } from "../viewer.js";
import { showCameras, showProgramme } from "./cameras.js";
import { showHeadsets, showObjects, showWaitingHeadsets } from "./headsets.js";
import { showPlan } from "./plan.js";
import { showRecorder, showRecordings } from "./recordings.js";
import { showRender } from "./render.js";
import { showChecklist, showPhone } from "./setup.js";

async function follow(url, everyMs, show) {
  for (;;) {
    const reply = document.hidden ? undefined : await call("GET", url).catch(() => null);
    if (reply !== undefined) byId("offline").hidden = reply !== null;
    if (reply) show(reply);
    await sleep(everyMs);
  }
}

const PANELS = [showProgramme, showCameras, showRecorder, showRender, showPhone, showChecklist, showHeadsets, showWaitingHeadsets, showObjects, showPlan];

follow("/api/status", 250, (status) => PANELS.forEach((show) => show(status)));
follow("/api/recordings", 1000, showRecordings);
showComposite(byId("screen"), () => "/api/preview?size=small");
