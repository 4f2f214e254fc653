// Shows the header: the Record button with its timer and its key, the room on the disk, and the booth's sign.

import { byId, formatDuration, SECOND_PRESS_MS, setText, singlePress } from "../dom.js";
import { sendCommand, showToast } from "./actions.js";
import { allowSound } from "./sync.js";

const LOW_DISK_MINUTES = 10;

const button = byId("record");
let isRecording = false;
let needsSync = false;
let canRecord = false;
let askedFor = null; // whether this page's last press was meant to record, until the status shows that
let changedAt = -Infinity; // when something else last started or ended a take

const toggleRecording = singlePress(async (action) => {
  askedFor = !isRecording;
  if (!(await action())) askedFor = null;
});

function startOrStop() {
  if (!isRecording && needsSync) allowSound();
  return sendCommand("POST", `/api/record/${isRecording ? "stop" : "start"}`);
}

function startWithoutCamera() {
  allowSound();
  return sendCommand("POST", "/api/record/start", { without_camera: true });
}

byId("without-camera").onclick = () => toggleRecording(startWithoutCamera);
button.onclick = () => toggleRecording(startOrStop);
button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault()); // a held Enter clicks again and again

function isRecordKey({ key = "", code, repeat, ctrlKey, metaKey, altKey, target }) {
  if (repeat || ctrlKey || metaKey || altKey || target.matches("input, textarea") || document.querySelector("dialog[open]")) return false;
  return /^[ -~]+$/.test(key) ? key.toLowerCase() === "r" : code === "KeyR"; // a Cyrillic or a Greek keyboard has no R
}

document.addEventListener("keydown", (event) => {
  if (!isRecordKey(event)) return;
  if (isRecording || canRecord) button.click();
  else showToast("Nothing is being recorded, because there is no picture.");
});

function followRecording(isRunning) {
  if (isRunning === isRecording) return;
  if (askedFor !== isRunning) changedAt = performance.now();
  [isRecording, askedFor] = [isRunning, null];
}

export function showRecorder({ recording, camera, cameras, is_camera_absent: isCameraAbsent, headsets }) {
  canRecord = camera.has_picture || isCameraAbsent;
  followRecording(Boolean(recording));
  needsSync = isCameraAbsent;
  // A press on Stop must not start a take because the phone or the booth was a moment quicker, nor the other way round.
  const hasJustChanged = performance.now() - changedAt < SECOND_PRESS_MS;
  showButton(recording, hasJustChanged || (recording ? recording.finishing : !canRecord));
  const awaitsPhone = cameras[0]?.is_phone && !cameras[0].has_picture; // only a phone has a stand-in
  byId("without-camera").hidden = canRecord || isRecording || !awaitsPhone || !headsets.length;
}

function showButton(recording, isDisabled) {
  setText(button, recording?.finishing ? "Finishing…" : recording ? "Stop" : "Record");
  button.classList.toggle("recording", Boolean(recording));
  button.disabled = isDisabled;
  byId("timer").hidden = !recording;
  setText(byId("timer"), `● ${formatDuration(recording?.elapsed_s ?? 0)}`);
}

// The service does not answer, so nobody knows whether it records.
export function suspendRecorder() {
  showButton(null, true);
}

export function showDisk({ disk, recording }) {
  const minutes = recording?.minutes_left ?? disk?.minutes_left;
  const time = minutes >= 120 ? `about ${Math.floor(minutes / 60)} h` : minutes >= 1 ? `about ${Math.floor(minutes)} min` : "under 1 min";
  setText(byId("disk"), minutes === undefined ? "Disk: unknown" : `Disk: ${time} left`);
  byId("disk").className = `small ${minutes < LOW_DISK_MINUTES ? "warn" : "dim"}`;
}

export function showBooth({ booth, viewers }) {
  const states = [
    booth?.automatic && "Takes start by themselves.",
    booth?.shows_clips && "Visitors’ clips are shown to others.",
    viewers && `${viewers > 1 ? `${viewers} viewers watch and hear` : "1 viewer watches and hears"} the feed.`,
  ].filter(Boolean);
  byId("booth-sign").hidden = !states.length && !booth?.problem;
  setText(byId("booth-state"), `Booth: ${states.join(" ")}`);
  setText(byId("booth-problem"), booth?.problem ?? "");
}
