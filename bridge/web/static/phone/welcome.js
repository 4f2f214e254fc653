// Runs the screen that is shown while this page is not the camera. It warns if a take is going on without this phone.

import { byId, formatDuration, requestJson, setText, sleep } from "../dom.js";
import { canReadTracks } from "./frames.js";
import { phoneQuery } from "./link.js";
import { isAllowed } from "./microphone.js";

const CHECK_EVERY_MS = 1000;

export function showWelcome(problem) {
  [byId("welcome").hidden, byId("controls").hidden] = [false, true];
  setText(byId("problem"), problem);
}

export function hideWelcome() {
  [byId("welcome").hidden, byId("controls").hidden] = [true, false];
  showMissedTake(null);
}

// Runs for ever. After a reload in mid-take it calls `start`, where the browser needs no tap for that.
export async function watchForMissedTake(start) {
  const wasReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload" || document.wasDiscarded;
  let mayStart = wasReloaded && canReadTracks && (await isAllowed("camera"));
  for (;;) {
    if (!byId("welcome").hidden && !document.hidden) {
      const { missed_take: take } = await requestJson("GET", `/phone/state?${phoneQuery()}`).catch(() => ({}));
      if (!byId("welcome").hidden) showMissedTake(take);
      if (take && mayStart) start();
    }
    mayStart &&= !byId("welcome").hidden; // only once, and never after this page was the camera
    await sleep(CHECK_EVERY_MS);
  }
}

function showMissedTake(take) {
  [byId("missed").hidden, byId("intro").hidden] = [!take, Boolean(take)];
  setText(byId("missed"), take ? `The laptop is still recording (${formatDuration(take.seconds)}), with no picture or sound from this phone.` : "");
  setText(byId("start"), take ? "Start camera again" : "Start camera");
}
