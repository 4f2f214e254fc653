// Shows the controls under the picture: which camera is on air, whose content, and the picture's options.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

function bindToggle(button, isOn, body, url = "/api/programme") {
  button.setAttribute("aria-pressed", String(isOn));
  button.onclick = () => sendCommand("POST", url, body);
}

byId("show-all").onclick = () => sendCommand("POST", "/api/programme", { headset: null });

function showHeadsetChoice(headsets, chosen) {
  const picker = byId("on-air");
  const choices = [["", "Show all headsets"], ...headsets.map(({ name }) => [name, `Show only ${name}`])];
  const hasLeft = chosen && !headsets.some(({ name }) => name === chosen);
  if (hasLeft) choices.push([chosen, `Show only ${chosen}, which has left`]);
  picker.hidden = headsets.length < 2 && !chosen;
  picker.classList.toggle("warn", Boolean(hasLeft));
  byId("chosen-left").hidden = !hasLeft;
  setText(byId("chosen-left-text"), `The picture has no content, because only ${chosen} is shown, and it has left.`);
  showList(picker, choices, { template: "choice", keyOf: ([value]) => value, fill: (part, [value, text]) => setText(Object.assign(part(), { value }), text) });
  if (picker.value !== (chosen ?? "")) picker.value = chosen ?? "";
  picker.onchange = () => sendCommand("POST", "/api/programme", { headset: picker.value || null });
}

export function showProgramme({ camera, cameras, headsets, programme, is_camera_absent: isCameraAbsent, has_real_camera: hasRealCamera, matte, hide_anchor: hidesAnchor, quality, outputs }) {
  const { phone } = camera;
  const facts = [
    camera.name,
    camera.size?.join("×"),
    `${camera.fps.toFixed(0)} fps`,
    `${camera.dropped} dropped${phone ? ` here, ${phone.dropped + phone.overflowed} on the phone` : ""}`,
    quality.is_lowered && `quality lowered to keep up: ${quality.level}`,
    ...outputs.map(({ name, state, reason }) => `${name}: ${state}${reason ? `, ${reason}` : ""}`),
  ];
  const withoutPicture = isCameraAbsent ? "There is no camera, so a take records the wearer’s view." : "The picture appears here once a camera is sending.";
  setText(byId("camera-facts"), camera.has_picture ? facts.filter(Boolean).join(" · ") : withoutPicture);
  const awaited = cameras.length ? "No picture yet" : "The wearer’s view appears here when you record";
  setText(byId("holding-text"), camera.frames ? "No picture is coming" : awaited);
  byId("cuts").hidden = byId("options-toggle").hidden = !hasRealCamera;
  showHeadsetChoice(headsets, programme.headset);
  showList(byId("sources"), cameras, {
    template: "source",
    keyOf: ({ number }) => number,
    fill(part, { number }) {
      setText(part(), cameras.length > 1 ? `Camera ${number}` : "Camera");
      bindToggle(part(), programme.camera === number, { camera: number });
    },
  });
  bindToggle(byId("wearer"), programme.camera === "wearer", { camera: "wearer" });
  bindToggle(byId("inset"), programme.inset, { inset: !programme.inset });
  bindToggle(byId("matte"), matte, { enabled: !matte }, "/api/matte");
  bindToggle(byId("hide-anchor"), hidesAnchor, { enabled: !hidesAnchor }, "/api/hide-anchor");
}
