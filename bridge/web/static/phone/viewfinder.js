// Shows a session's state on the viewfinder: the signs, the timer, the notices and the buttons.

import { byId, formatDuration, setText } from "../dom.js";
import { advice, MICROPHONE_PROBLEMS, slowCameraHint, tally } from "./hints.js";
import { isXrSupported } from "./xr.js";

let offersXr = false;
isXrSupported().then((isSupported) => (offersXr = isSupported));

export function showViewfinder(session) {
  const { link, camera, orientation } = session;
  showNotices(session);
  showTake(session);
  const sign = tally(link);
  showText("tally", sign?.text);
  byId("controls").dataset.tally = sign?.state ?? "";
  byId("turn").hidden = orientation.hasSensor || !camera?.track;
  byId("xr").hidden = !offersXr || !camera?.track;
  byId("xr").setAttribute("aria-pressed", String(Boolean(camera?.xr)));
  document.body.classList.toggle("xr", Boolean(camera?.xr));
  document.body.classList.toggle("offline", !link.isConnected);
  document.body.dataset.turn = orientation.beyondScreen;
}

function showNotices(session) {
  const { camera, microphone, take, notice } = session;
  const canLock = !byId("exposure").hidden && byId("exposure").getAttribute("aria-pressed") === "false";
  const result = take.result(performance.now());
  showText("advice", advice(session, notice));
  showText("reopen", camera?.needsTap && "The camera has stopped. Tap here to allow it again");
  showText("silence", !camera?.needsTap && MICROPHONE_PROBLEMS[microphone?.state]);
  showText("slow", slowCameraHint(camera, canLock));
  showText("result-text", result?.text);
  byId("result").hidden = !result;
  byId("result").classList.toggle("bad", Boolean(result?.isBad));
}

function showTake(session) {
  const { take, link } = session;
  const { recording } = take;
  const now = performance.now();
  const length = recording?.limit_s ? ` / ${formatDuration(recording.limit_s)}` : "";
  const isRunning = recording && !take.isEnding;
  showText("timer", recording && `${isRunning ? "●" : "■"} ${formatDuration(take.seconds(now))}${length}`);
  byId("timer").classList.toggle("running", Boolean(isRunning && link.isConnected));
  byId("record").setAttribute("aria-label", recording ? "Stop" : "Record");
  byId("record").disabled = !session.acceptsTap;
}

function showText(id, text) {
  byId(id).hidden = !text;
  setText(byId(id), text || "");
}
