// The controls that choose one of the take's cameras or a clip from a better one, and set the delay.

import { byId, setText } from "../dom.js";
import { onChoice, onNumber, resetButton, showChoices, showGroup, showNumber } from "./fields.js";
import { onFile, showFile } from "./files.js";
import { change, clamp, onUpdate, rounded, state } from "./take.js";

const WEARER = 0;
const DELAY_STEP_MS = 10;

// The delay is that of the camera in the picture.
const shownCamera = () => state.facts?.cameras.find(({ number }) => number === (state.edit.camera ?? state.frame.camera));

function addDelay(ms) {
  const { number, delay_ms: recordedMs } = shownCamera();
  const limit = Number(byId("delay").max);
  change((edit) => ({ delays_ms: { [number]: clamp(rounded((edit.delays_ms[number] ?? recordedMs) + ms, 1), -limit, limit) } }));
}

byId("less-delay").onclick = () => addDelay(-DELAY_STEP_MS);
byId("more-delay").onclick = () => addDelay(DELAY_STEP_MS);
onNumber("delay", (ms) => ({ delays_ms: { [shownCamera().number]: ms } }));
onChoice("camera", (number) => ({ camera: number === null ? null : Number(number) }));
onFile("clip", "video/*,.mov,.mp4,.m4v,.mkv,.mts,.m2ts,.mxf,.avi", (file) => (file ? { clip: { file }, camera: null } : { clip: null }));
onFile("lens", "", (lens) => ({ clip: { lens } }));
onNumber("sync", (sync) => ({ clip: { sync } }));
resetButton("camera-group").onclick = () => change({ camera: null, delays_ms: null, clip: null });

onUpdate(({ edit, facts }) => {
  if (!edit) return;
  const { clip } = edit;
  const cameras = (facts?.cameras ?? []).filter((one) => one.has_frames).map(({ number, name }) => [number, `Camera ${number} (${name})`]);
  showChoices("camera", [["", "As recorded"], ...cameras, [WEARER, "Wearer’s view"]], edit.camera);
  byId("camera-row").hidden = Boolean(clip);
  const camera = clip ? null : shownCamera();
  byId("delay-row").hidden = !camera;
  if (camera) {
    setText(byId("delay-label"), cameras.length > 1 ? `Delay of camera ${camera.number}` : "Delay");
    showNumber("delay", edit.delays_ms[camera.number] ?? rounded(camera.delay_ms, 1));
  }
  showFile("clip", clip?.file);
  byId("clip").hidden = !clip;
  showFile("lens", clip?.lens);
  showNumber("sync", typeof clip?.sync === "number" ? clip.sync : null, typeof facts?.clip_start_s === "number" ? rounded(facts.clip_start_s, 3) : "");
  const chosen = edit.camera === WEARER ? "wearer’s view" : edit.camera && `camera ${edit.camera}`;
  showGroup("camera-group", [clip?.file, chosen, ...Object.values(edit.delays_ms).map((ms) => `${ms} ms`)]);
});
