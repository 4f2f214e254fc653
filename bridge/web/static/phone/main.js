// The phone page's entry point: starts and ends a session as the camera, and runs the viewfinder's buttons and hints.

import { byId, requestJson, formatDuration, setText } from "../dom.js";
import { showPreview } from "../viewer.js";
import { Camera } from "./camera.js";
import { hideLensControls, showLensControls } from "./lens-controls.js";
import { Link } from "./link.js";
import { isAllowed, Microphone } from "./microphone.js";
import { Orientation } from "./orientation.js";
import { SoundReader } from "./sound.js";
import { isXrSupported } from "./xr.js";

const WEAK_BACKLOG_MS = 700;
const END_MESSAGES = {
  refused: "The laptop did not accept this phone.",
  replaced: "Another phone or tab has taken over as the camera.",
};
const CAMERA_PROBLEMS = {
  NotAllowedError: "Allow the camera for this page in the browser's settings, then try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another app is using the camera. Close it, then try again.",
};
const XR_PROBLEMS = {
  NotAllowedError: "was not allowed",
  SecurityError: "was not allowed",
  NotSupportedError: "was refused, or needs Google Play Services for AR",
};
const MICROPHONE_PROBLEMS = {
  refused: "No sound: the microphone is not allowed. Tap here to allow it, or do so in the browser's settings",
  interrupted: "No sound: the microphone was interrupted. Tap here to start it again",
  lost: "No sound: the microphone does not work. End any call, or other app that uses it",
};

let session = null; // { link, orientation, soundReader, microphone, camera, wakeLock } while this page is the camera
let offersXr = false;
let notice = { text: "", until: 0 }; // a message that replaces the hint for a few seconds

function start() {
  if (!navigator.mediaDevices || !byId("local").requestVideoFrameCallback) {
    return setText(byId("problem"), "This browser cannot film. Open the link in Chrome, or in Safari 15.4 or later.");
  }
  session = { orientation: new Orientation(), soundReader: new SoundReader(), link: new Link({ onStatus, onRefusal: end }) };
  [byId("welcome").hidden, byId("controls").hidden] = [true, false];
  keepAwake();
  refresh();
}

function end(reason) {
  for (const part of [session?.link, session?.camera, session?.microphone, session?.soundReader, session?.orientation]) part?.close();
  session?.wakeLock?.release();
  session = null;
  [byId("welcome").hidden, byId("controls").hidden] = [false, true];
  setText(byId("problem"), reason);
}

function onStatus(status) {
  if (status.standing in END_MESSAGES) return end(END_MESSAGES[status.standing]);
  if (status.ready && !session.camera) {
    session.microphone = session.link.microphone = new Microphone(session.link, session.soundReader);
    session.camera = new Camera(session.link, byId("local"), session.microphone, session.orientation);
    openCamera();
  }
  const fallback = status.undecodable && session.camera?.encoder.onUndecodable(status.undecodable);
  if (fallback) showNotice(fallback);
  refresh();
}

async function openCamera(deviceId) {
  const { camera } = session;
  const hadWorked = camera.track !== null;
  try {
    await camera.open(deviceId);
    if (camera.track && !camera.xr) await showLensControls(camera, showNotice);
  } catch (error) {
    const problem = CAMERA_PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`;
    if (!hadWorked) end(problem);
    else if (!camera.needsTap) showNotice(problem); // it is tried again
  }
}

async function toggleXr() {
  const { camera } = session;
  if (camera.isOpening) return;
  if (camera.xr) return camera.xr.end({ wasAsked: true });
  const fallBack = (text) => {
    if (camera !== session?.camera) return;
    if (text) showNotice(`${text}, so the ordinary camera is used`);
    if (!document.hidden) openCamera(); // or else it is opened when the page is back
  };
  notice.until = 0; // it may be about the last try
  hideLensControls();
  try {
    await camera.startXr(document.body, (wasAsked) => fallBack(wasAsked ? "" : "AR tracking has stopped"));
  } catch (error) {
    fallBack(`AR tracking ${XR_PROBLEMS[error.name] ?? `did not start (${error.message})`}`);
  }
  refresh();
}

async function reopenCameraIfStopped(camera) {
  if (camera.xr) return camera.xr.end(); // it gives no pictures
  // The browser must not ask a user who has refused again and again.
  const mayOpen = !camera.needsTap || (await isAllowed("camera"));
  if (mayOpen && camera === session?.camera && camera.needsReopening) openCamera();
}

async function keepAwake() {
  const current = session;
  current.wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
}

function resume() {
  if (!session || document.hidden) return;
  session.link.clock.allowForSleep();
  keepAwake(); // the wake lock is lost whenever the page is hidden
}

function showNotice(text) {
  notice = { text, until: performance.now() + 4000 };
  refresh();
}

function hint({ isConnected, status, outbox }) {
  if (!status.standing) return "Connecting to the laptop…";
  if (!isConnected && !status.recording) return "No connection. Check the Wi-Fi";
  if (!isConnected) return session.link.hasRoom ? "No Wi-Fi. Keep filming: the take is kept for a minute" : "No Wi-Fi, and no room for more. What you film now is lost";
  if (status.standing === "waiting") return "Approve this phone on the laptop's dashboard";
  if (performance.now() < notice.until) return notice.text;
  if (status.recording?.finishing) return "Finishing the recording…";
  if (outbox.backlogMs > WEAK_BACKLOG_MS) return "Weak Wi-Fi. Move closer to the router";
  return status.sideways && !session.orientation.hasSensor ? "Is the picture sideways? Tap Turn picture, or switch rotation lock off" : status.hint;
}

function slowCameraHint(camera) {
  if (!camera?.isSlow) return null;
  const canLock = !byId("exposure").hidden && byId("exposure").getAttribute("aria-pressed") === "false";
  return `Only ${Math.round(camera.meter.fps)} frames a second. If it is dim, add light${canLock ? ", or tap Lock exposure" : ""}`;
}

function refresh() {
  if (!session) return;
  const { recording } = session.link.status;
  const { camera, orientation } = session;
  const texts = {
    advice: hint(session.link),
    reopen: camera?.needsTap ? "The camera has stopped. Tap here to allow it again" : null,
    silence: camera?.needsTap ? null : MICROPHONE_PROBLEMS[session.microphone?.state],
    slow: slowCameraHint(camera),
  };
  for (const [id, text] of Object.entries(texts)) {
    byId(id).hidden = !text;
    setText(byId(id), text ?? "");
  }
  byId("hint").hidden = !texts.advice && !texts.reopen && !texts.silence;
  byId("turn").hidden = orientation.hasSensor || !camera?.track;
  byId("xr").hidden = !offersXr || !camera?.track;
  byId("xr").setAttribute("aria-pressed", String(Boolean(camera?.xr)));
  document.body.classList.toggle("xr", Boolean(camera?.xr));
  document.body.dataset.turn = orientation.beyondScreen;
  byId("timer").hidden = !recording;
  setText(byId("timer"), `● ${formatDuration(recording?.seconds ?? 0)}`);
  byId("record").setAttribute("aria-label", recording ? "Stop" : "Record");
  byId("record").disabled = !session.camera?.track || Boolean(recording?.finishing);
}

async function toggleRecording() {
  const { status, query } = session.link;
  session.soundReader.flush();
  try {
    const reply = await requestJson("POST", `/phone/record/${status.recording ? "stop" : "start"}?${query}`);
    if (reply.frames) showNotice(`Saved on the laptop: ${formatDuration(reply.seconds)}`);
  } catch (error) {
    showNotice(error.message);
  }
}

byId("start").onclick = start;
byId("record").onclick = toggleRecording;
byId("xr").onclick = toggleXr;
byId("silence").onclick = () => session.microphone.restart();
byId("reopen").onclick = () => {
  session.soundReader.restart();
  openCamera();
};
byId("turn").onclick = () => {
  session.orientation.turnByHand();
  refresh();
};
byId("lens").onchange = () => openCamera(byId("lens").value);
byId("lens").hidden = true;
isXrSupported().then((isSupported) => (offersXr = isSupported));
document.addEventListener("visibilitychange", resume);
addEventListener("pageshow", resume); // iOS may fire only this
addEventListener("pagehide", ({ persisted }) => persisted || session?.link.announceLeaving());
addEventListener("beforeunload", (event) => {
  // Frames that have not been sent are only in this page's memory. With no connection, the laptop may be recording.
  if (session?.link.outbox.length && (session.link.status.recording || !session.link.isConnected)) event.preventDefault();
});
setInterval(() => {
  if (!document.hidden && session?.camera?.needsReopening) reopenCameraIfStopped(session.camera);
  if (session?.camera?.track) session.microphone.check(!document.hidden && !session.camera.isOpening && !session.camera.needsTap);
  refresh();
}, 500);
showPreview(byId("screen"), () => `/phone/preview?${session.link.query}`, () => session?.camera && !document.hidden);
