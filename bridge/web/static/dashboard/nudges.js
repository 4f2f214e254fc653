// Shows the buttons that move a headset's content by eye. They are under the picture, so that both are in view.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";
import { setExpanded } from "./layout.js";

const picker = byId("nudged");
const nudgeUrl = () => `/api/headsets/${encodeURIComponent(picker.value)}/nudge`;

for (const button of document.querySelectorAll("[data-nudge]")) {
  const [axis, sign] = button.dataset.nudge.split(",");
  button.onclick = () => sendCommand("POST", nudgeUrl(), { [axis]: (sign * byId("nudge-step").value) / (axis === "yaw" ? 1 : 100) });
}
byId("nudge-reset").onclick = () => sendCommand("DELETE", nudgeUrl());

function describeNudge(nudge) {
  if (!nudge) return "Directions are as printed on the anchor.";
  const [x, y, z] = [nudge.x, nudge.y, nudge.z].map((metres) => Math.round(metres * 100));
  return `Saved: x ${x}, y ${y}, z ${z} cm, ${Math.round(nudge.yaw)}°`;
}

export function showNudges({ headsets, programme }) {
  // Content that is not in the picture cannot be placed by eye.
  const choices = headsets.filter(({ name }) => [null, name].includes(programme.headset));
  byId("nudge-toggle").hidden = !choices.length;
  if (!choices.length) return setExpanded(byId("nudge-toggle"), false);
  showList(picker, choices, { template: "choice", keyOf: ({ name }) => name, fill: (part, { name }) => setText(Object.assign(part(), { value: name }), name) });
  picker.hidden = choices.length < 2;
  const { nudge } = choices.find(({ name }) => name === picker.value);
  setText(byId("nudge-text"), describeNudge(nudge));
  byId("nudge-reset").disabled = !nudge;
}
