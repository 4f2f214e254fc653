// The controls that move all the content or one object, swap or hide a model, and choose the headset.

import { byId, setText } from "../dom.js";
import { onChoice, onNumber, resetButton, showChoices, showGroup, showNumber } from "./fields.js";
import { chooseFile } from "./files.js";
import { change, onUpdate, rounded, state, update } from "./take.js";

const SHAPES = ["sphere", "cube", "cylinder", "cone", "capsule", "torus"];
const ALL_HEADSETS = "all";
const UNCHANGED = { x: 0, y: 0, z: 0, yaw: 0, model: null, height: null, clip: null, hidden: false };
const ROOM_AXES = { right: [1, 0], away: [0, -1] }; // for a frame in which the camera's place is not known

let key = null; // of the object that the controls change; null for all the content

const patchOf = (target, values) => (target === null ? { move: values } : { objects: { [target]: values } });
const valuesOf = (edit, target) => (target === null ? edit.move : Object.hasOwn(edit.objects, target) ? edit.objects[target] : UNCHANGED);
const isMoved = ({ x, y, z, yaw }) => Boolean(x || y || z || yaw);

// Left, right, nearer and farther are as the camera sees them in the frame that is shown.
function move(axis, sign) {
  const [target, steps] = [key, sign * Number(byId("step").value)];
  const [alongX, alongZ] = state.frame?.[axis] ?? ROOM_AXES[axis] ?? [0, 0];
  const shifted = (metres, share) => rounded(metres + (share * steps) / 100, 4);
  change((edit) => {
    const { x, y, z, yaw } = valuesOf(edit, target);
    if (axis === "yaw") return patchOf(target, { yaw: (yaw + steps) % 360 });
    return patchOf(target, axis === "up" ? { y: shifted(y, 1) } : { x: shifted(x, alongX), z: shifted(z, alongZ) });
  });
}

for (const button of byId("moves").querySelectorAll("button")) {
  const [axis, sign] = button.dataset.move.split(",");
  button.onclick = () => move(axis, Number(sign));
}

// An option's value has a prefix, as a key can be any text.
byId("target").onchange = ({ target }) => {
  key = target.value ? target.value.slice("key:".length) : null;
  update();
};
byId("choose-model").onclick = () => {
  const target = key;
  chooseFile(".glb", (model) => patchOf(target, { model, clip: null }));
};
byId("hidden").onchange = ({ target }) => change(patchOf(key, { hidden: target.checked }));
onChoice("model", (model) => patchOf(key, { model, clip: null }));
onChoice("animation", (clip) => patchOf(key, { clip }));
onChoice("headset", (headset) => ({ headset }));
onNumber("model-height", (height) => patchOf(key, { height }));
resetButton("content").onclick = () => change(key === null ? { move: null, objects: null, headset: null } : patchOf(key, null));

function movedText({ x, y, z, yaw }) {
  const [across, up] = [Math.hypot(x, z), Math.abs(y)].map((metres) => rounded(metres * 100, 1));
  const parts = [across && `${across} cm along the floor`, up && `${up} cm ${y > 0 ? "up" : "down"}`, yaw && `${rounded(Math.abs(yaw), 1)}° ${yaw > 0 ? "anticlockwise" : "clockwise"}`];
  return parts.some(Boolean) ? `Moved ${parts.filter(Boolean).join(", ")}.` : "";
}

function showObject(values, object) {
  const recorded = values.model === null && object?.model ? `${object.model}, as recorded` : "As recorded";
  showChoices("model", [["", recorded], ...SHAPES.map((name) => [name, name])], values.model);
  showNumber("model-height", values.height, object?.size ? rounded(object.size[1], 3) : "");
  const clips = object?.clips ?? [];
  byId("animation-row").hidden = !clips.length && values.clip === null;
  showChoices("animation", [["", "As usual"], ["none", "None"], ...clips.map((name) => [name, name])], values.clip);
  if (!state.unsaved) byId("hidden").checked = values.hidden;
}

onUpdate(({ edit, facts }) => {
  if (!edit) return;
  const [objects, headsets, changed] = [facts?.objects ?? [], facts?.headsets ?? [], Object.keys(edit.objects)];
  const keys = [...new Set([...objects.map((one) => one.key), ...changed])];
  if (!keys.includes(key)) key = null;
  showChoices("target", [["", "All the content"], ...keys.map((one) => [`key:${one}`, one])], key === null ? "" : `key:${key}`);
  setText(byId("moved"), movedText(valuesOf(edit, key)));
  byId("object").hidden = key === null;
  if (key !== null) showObject(valuesOf(edit, key), objects.find((one) => one.key === key));
  byId("headset-row").hidden = key !== null || (headsets.length < 2 && edit.headset === null);
  showChoices("headset", [["", "As recorded"], [ALL_HEADSETS, "All headsets"], ...headsets.map((name) => [name, `Only ${name}`])], edit.headset);
  const notes = [isMoved(edit.move) && "all moved", ...changed, edit.headset && (edit.headset === ALL_HEADSETS ? "all headsets" : `only ${edit.headset}`)];
  showGroup("content", notes, key === null ? notes.some(Boolean) : changed.includes(key));
  setText(resetButton("content"), key === null ? "Reset all the content" : `Reset ${key}`);
});
