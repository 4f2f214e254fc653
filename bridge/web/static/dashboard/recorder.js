// Shows the header: the Record button with its timer and its key, the room on the disk, and the booth's sign.

import { byId, formatDuration, setText, singlePress } from "../dom.js";
import { sendCommand } from "./actions.js";
import { allowSound } from "./sync.js";

const LOW_DISK_MINUTES = 10;

const button = byId("record");
let isRecording = false;
let needsSync = false;

const toggleRecording = singlePress(async ({ withoutCamera }) => {
  if (isRecording) return sendCommand("POST", "/api/record/stop");
  if (withoutCamera || needsSync) allowSound();
  if (withoutCamera && !(await sendCommand("POST", "/api/programme", { camera: "wearer" }))) return;
  await sendCommand("POST", "/api/record/start");
});

button.onclick = () => toggleRecording({});
byId("without-camera").onclick = () => toggleRecording({ withoutCamera: true });

function isRecordKey({ key = "", code, repeat, ctrlKey, metaKey, altKey, target }) {
  if (repeat || ctrlKey || metaKey || altKey || target.matches("input, textarea") || document.querySelector("dialog[open]")) return false;
  return /^[ -~]+$/.test(key) ? key.toLowerCase() === "r" : code === "KeyR"; // a Cyrillic or a Greek keyboard has no R
}

document.addEventListener("keydown", (event) => isRecordKey(event) && button.click());

export function showRecorder({ recording, camera, is_camera_absent: isCameraAbsent, headsets }) {
  const canRecord = camera.has_picture || isCameraAbsent;
  isRecording = Boolean(recording);
  needsSync = isCameraAbsent;
  setText(button, recording?.finishing ? "Finishing…" : recording ? "Stop" : "Record");
  button.classList.toggle("recording", isRecording);
  button.disabled = recording ? recording.finishing : !canRecord;
  byId("without-camera").hidden = canRecord || isRecording || !headsets.length;
  byId("timer").hidden = !recording;
  setText(byId("timer"), `● ${formatDuration(recording?.seconds ?? 0)}`);
}

// The service does not answer, so nobody knows whether it records.
export function suspendRecorder() {
  showRecorder({ recording: null, camera: {}, headsets: [] });
}

export function showDisk({ disk, recording }) {
  const minutes = recording?.minutes_left ?? disk?.minutes_left;
  const time = minutes >= 120 ? `about ${Math.floor(minutes / 60)} h` : minutes >= 1 ? `about ${Math.floor(minutes)} min` : "under 1 min";
  setText(byId("disk"), minutes === undefined ? "Disk: unknown" : `Disk: ${time} left`);
  byId("disk").className = `small ${minutes < LOW_DISK_MINUTES ? "warn" : "dim"}`;
}

export function showBooth({ booth }) {
  const states = [booth?.automatic && "Takes start by themselves.", booth?.shows_clips && "Visitors’ clips are shown to others."].filter(Boolean);
  byId("booth-sign").hidden = !states.length && !booth?.problem;
  setText(byId("booth-state"), `Booth: ${states.join(" ")}`);
  setText(byId("booth-problem"), booth?.problem ?? "");
}
