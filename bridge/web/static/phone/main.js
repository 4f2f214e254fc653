// The phone page: from the tap that starts it to the viewfinder's buttons and hints.

import { byId, call, clockText, setText } from "../dom.js";
import { showComposite } from "../viewer.js";
import { Camera } from "./camera.js";
import { showLensControls } from "./lens-controls.js";
import { Link } from "./link.js";
import { isAllowed, Microphone } from "./microphone.js";
import { Orientation } from "./orientation.js";
import { SoundReader } from "./sound.js";

const WEAK_BACKLOG_MS = 700;
const ENDINGS = {
  refused: "The laptop did not accept this phone.",
  replaced: "Another phone or tab has taken over as the camera.",
};
const CAMERA_PROBLEMS = {
  NotAllowedError: "Allow the camera for this page in the browser's settings, then try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another app is using the camera. Close it, then try again.",
};
const MICROPHONE_PROBLEMS = {
  refused: "No sound: the microphone is not allowed. Tap here to allow it, or do so in the browser's settings",
  interrupted: "No sound: the microphone was interrupted. Tap here to start it again",
  lost: "No sound: the microphone does not work. End any call, or other app that uses it",
};

let shoot = null; // { link, orientation, soundReader, microphone, camera, wakeLock } between the tap and the end
let passing = { text: "", until: 0 };

function start() {
  if (!navigator.mediaDevices || !byId("local").requestVideoFrameCallback) {
    return setText(byId("problem"), "This browser cannot film. Open the link in Chrome, or in Safari 15.4 or later.");
  }
  shoot = { orientation: new Orientation(), soundReader: new SoundReader(), link: new Link({ onNews, onRefusal: end }) };
  [byId("welcome").hidden, byId("controls").hidden] = [true, false];
  keepAwake();
  refresh();
}

function end(reason) {
  for (const part of [shoot?.link, shoot?.camera, shoot?.microphone, shoot?.soundReader, shoot?.orientation]) part?.close();
  shoot?.wakeLock?.release();
  shoot = null;
  [byId("welcome").hidden, byId("controls").hidden] = [false, true];
  setText(byId("problem"), reason);
}

function onNews(news) {
  if (news.standing in ENDINGS) return end(ENDINGS[news.standing]);
  if (news.ready && !shoot.camera) {
    shoot.microphone = shoot.link.microphone = new Microphone(shoot.link, shoot.soundReader);
    shoot.camera = new Camera(shoot.link, byId("local"), shoot.microphone, shoot.orientation);
    openCamera();
  }
  const fallback = news.undecodable && shoot.camera?.encoder.onUndecodable(news.undecodable);
  if (fallback) say(fallback);
  refresh();
}

async function openCamera(deviceId) {
  const { camera } = shoot;
  const hadWorked = camera.track !== null;
  try {
    await camera.open(deviceId);
    if (camera.track) await showLensControls(camera, say);
  } catch (error) {
    const problem = CAMERA_PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`;
    if (!hadWorked) end(problem);
    else if (!camera.needsTap) say(problem); // it is tried again
  }
}

async function reopenCameraIfStopped(camera) {
  // The browser must not ask a user who has refused again and again.
  const mayOpen = !camera.needsTap || (await isAllowed("camera"));
  if (mayOpen && camera === shoot?.camera && camera.needsReopening) openCamera();
}

async function keepAwake() {
  const asking = shoot;
  asking.wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
}

function resume() {
  if (!shoot || document.hidden) return;
  shoot.link.clock.allowForSleep();
  keepAwake(); // it is lost whenever the page is hidden
}

function say(text) {
  passing = { text, until: performance.now() + 4000 };
  refresh();
}

function hint({ isConnected, news, outbox }) {
  if (!news.standing) return "Connecting to the laptop…";
  if (!isConnected && !news.recording) return "No connection. Check the Wi-Fi";
  if (!isConnected) return shoot.link.hasRoom ? "No Wi-Fi. Keep filming: the take is kept for a minute" : "No Wi-Fi, and no room for more. What you film now is lost";
  if (news.standing === "waiting") return "Approve this phone on the laptop's dashboard";
  if (performance.now() < passing.until) return passing.text;
  if (news.recording?.finishing) return "Finishing the recording…";
  if (outbox.backlogMs > WEAK_BACKLOG_MS) return "Weak Wi-Fi. Move closer to the router";
  return news.sideways && !shoot.orientation.hasSensor ? "Is the picture sideways? Tap Turn picture, or switch rotation lock off" : news.hint;
}

function slowCameraHint(camera) {
  if (!camera?.isSlow) return null;
  const canLock = !byId("exposure").hidden && byId("exposure").getAttribute("aria-pressed") === "false";
  return `Only ${Math.round(camera.meter.fps)} frames a second. If it is dim, add light${canLock ? ", or tap Lock exposure" : ""}`;
}

function refresh() {
  if (!shoot) return;
  const { recording } = shoot.link.news;
  const { camera, orientation } = shoot;
  const texts = {
    advice: hint(shoot.link),
    reopen: camera?.needsTap ? "The camera has stopped. Tap here to allow it again" : null,
    silence: camera?.needsTap ? null : MICROPHONE_PROBLEMS[shoot.microphone?.state],
    slow: slowCameraHint(camera),
  };
  for (const [id, text] of Object.entries(texts)) {
    byId(id).hidden = !text;
    setText(byId(id), text ?? "");
  }
  byId("hint").hidden = !texts.advice && !texts.reopen && !texts.silence;
  byId("turn").hidden = orientation.hasSensor || !camera?.track;
  document.body.dataset.turn = orientation.beyondScreen;
  byId("timer").hidden = !recording;
  setText(byId("timer"), `● ${clockText(recording?.seconds ?? 0)}`);
  byId("record").setAttribute("aria-label", recording ? "Stop" : "Record");
  byId("record").disabled = !shoot.camera?.track || Boolean(recording?.finishing);
}

async function toggleRecording() {
  const { news, query } = shoot.link;
  shoot.soundReader.flush();
  try {
    const reply = await call("POST", `/phone/record/${news.recording ? "stop" : "start"}?${query}`);
    if (reply.frames) say(`Saved on the laptop: ${clockText(reply.seconds)}`);
  } catch (error) {
    say(error.message);
  }
}

byId("start").onclick = start;
byId("record").onclick = toggleRecording;
byId("silence").onclick = () => shoot.microphone.restart();
byId("reopen").onclick = () => {
  shoot.soundReader.restart();
  openCamera();
};
byId("turn").onclick = () => {
  shoot.orientation.turnByHand();
  refresh();
};
byId("lens").onchange = () => openCamera(byId("lens").value);
byId("lens").hidden = true;
document.addEventListener("visibilitychange", resume);
addEventListener("pageshow", resume); // iOS may fire only this
addEventListener("pagehide", ({ persisted }) => persisted || shoot?.link.announceLeaving());
addEventListener("beforeunload", (event) => {
  // Frames that have not been sent are only in this page's memory. With no connection, the laptop may be recording.
  if (shoot?.link.outbox.length && (shoot.link.news.recording || !shoot.link.isConnected)) event.preventDefault();
});
setInterval(() => {
  if (!document.hidden && shoot?.camera?.needsReopening) reopenCameraIfStopped(shoot.camera);
  if (shoot?.camera?.track) shoot.microphone.check(!document.hidden && !shoot.camera.isOpening && !shoot.camera.needsTap);
  refresh();
}, 500);
showComposite(byId("screen"), () => `/phone/preview?${shoot.link.query}`, () => shoot?.camera && !document.hidden);
