// The dashboard: asks for the service's status a few times a second, and shows it.

import { byId, call, setText, sleep } from "../dom.js";
import { showComposite } from "../viewer.js";
import { showHeadsets, showObjects } from "./headsets.js";
import { showPlan } from "./plan.js";
import { showRecorder, showRecordings } from "./recordings.js";
import { showChecklist, showPhone } from "./setup.js";

function showCamera({ camera, phone }) {
  const tracking = camera.pose ? `${camera.markers} markers, to ${camera.error_px.toFixed(1)} px` : "not located";
  const dropped = `${camera.dropped} dropped${phone ? ` here, ${phone.dropped + phone.overflowed} on the phone` : ""}`;
  const facts = [camera.name, camera.size?.join("×"), `${camera.fps.toFixed(0)} fps`, tracking, dropped];
  setText(byId("camera-facts"), camera.has_picture ? facts.join(" · ") : "The picture appears here once a camera is sending.");
}

async function follow(url, everyMs, show) {
  for (;;) {
    const reply = document.hidden ? undefined : await call("GET", url).catch(() => null);
    if (reply !== undefined) byId("offline").hidden = reply !== null;
    if (reply) show(reply);
    await sleep(everyMs);
  }
}

const PANELS = [showCamera, showRecorder, showPhone, showChecklist, showHeadsets, showObjects, showPlan];

follow("/api/status", 250, (status) => PANELS.forEach((show) => show(status)));
follow("/api/recordings", 1000, showRecordings);
showComposite(byId("screen"), () => "/api/preview?size=small");
