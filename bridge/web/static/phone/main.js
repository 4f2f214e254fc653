// The phone page: from the tap that starts it to the viewfinder's buttons and hints.

import { byId, call, clockText, setText } from "../dom.js";
import { showComposite } from "../viewer.js";
import { Camera } from "./camera.js";
import { showLensControls } from "./lens-controls.js";
import { Link } from "./link.js";
import { Microphone } from "./microphone.js";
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
  refused: "No sound: the microphone is not allowed. Allow it in the browser's settings, then tap here",
  lost: "No sound: the microphone does not work. End any call, or other app that uses it",
};

let shoot = null; // { link, soundReader, microphone, camera, wakeLock } between the tap and the end
let passing = { text: "", until: 0 };

function start() {
  if (!navigator.mediaDevices || !byId("local").requestVideoFrameCallback) {
    return setText(byId("problem"), "This browser cannot film. Open the link in Chrome, or in Safari 15.4 or later.");
  }
  shoot = { soundReader: new SoundReader(), link: new Link({ onNews, onRefusal: end }) };
  [byId("welcome").hidden, byId("controls").hidden] = [true, false];
  keepAwake();
  refresh();
}

function end(reason) {
  for (const part of [shoot?.link, shoot?.camera, shoot?.microphone, shoot?.soundReader]) part?.close();
  shoot?.wakeLock?.release();
  shoot = null;
  [byId("welcome").hidden, byId("controls").hidden] = [false, true];
  setText(byId("problem"), reason);
}

function onNews(news) {
  if (news.standing in ENDINGS) return end(ENDINGS[news.standing]);
  if (news.ready && !shoot.camera) {
    shoot.microphone = shoot.link.microphone = new Microphone(shoot.link, shoot.soundReader);
    shoot.camera = new Camera(shoot.link, byId("local"), shoot.microphone);
    openCamera();
  }
  refresh();
}

async function openCamera(deviceId) {
  const { camera } = shoot;
  const hadWorked = camera.track !== null;
  try {
    await camera.open(deviceId);
    if (camera.track) await showLensControls(camera.track, say);
  } catch (error) {
    const problem = CAMERA_PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`;
    if (hadWorked) say(problem); // it is tried again
    else end(problem);
  }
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
  if (!isConnected) return news.recording && shoot.link.hasRoom ? "No Wi-Fi. Keep filming: the take is kept for a minute" : "No connection. Check the Wi-Fi";
  if (news.standing === "waiting") return "Approve this phone on the laptop's dashboard";
  if (performance.now() < passing.until) return passing.text;
  if (news.recording?.finishing) return "Finishing the recording…";
  return outbox.backlogMs > WEAK_BACKLOG_MS ? "Weak Wi-Fi. Move closer to the router" : news.hint;
}

function refresh() {
  if (!shoot) return;
  const { recording } = shoot.link.news;
  const texts = { advice: hint(shoot.link), silence: MICROPHONE_PROBLEMS[shoot.microphone?.state] };
  for (const [id, text] of Object.entries(texts)) {
    byId(id).hidden = !text;
    setText(byId(id), text ?? "");
  }
  byId("hint").hidden = !texts.advice && !texts.silence;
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
byId("silence").onclick = () => shoot.microphone.open();
byId("lens").onchange = () => openCamera(byId("lens").value);
byId("lens").hidden = true;
document.addEventListener("visibilitychange", resume);
addEventListener("pageshow", resume); // iOS may fire only this
setInterval(() => {
  if (!document.hidden && shoot?.camera?.needsReopening) openCamera();
  if (shoot?.camera?.track) shoot.microphone.check(!document.hidden && !shoot.camera.isOpening);
  refresh();
}, 500);
showComposite(byId("screen"), () => `/phone/preview?${shoot.link.query}`, () => shoot?.camera && !document.hidden);
