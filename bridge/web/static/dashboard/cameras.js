// Shows the cameras: which one is on air, how well each is tracked, and its calibrations.

import { byId, setText, showList } from "../dom.js";
import { showPreview } from "../viewer.js";
import { sendCommand, showToast } from "./actions.js";

const TRACKING = {
  markers: ["sees the anchor", "good"],
  features: ["follows the room", "good"],
  tripod: ["standing still", "good"],
  webxr: ["tracked by WebXR", "good"],
  fading: ["lost", "bad"],
};
const LENSES = { unconfirmed: "guessed from an earlier camera of the same name", assumed: "guessed", file: "from its file", remembered: "remembered", movement: "learned from movement", calibrated: "calibrated", reported: "reported by the phone" };
const MATTES = { background: "the clean background", chroma: "a chroma key", model: "the segmentation model", body: "a body shape" };

function bindToggle(button, isOn, body, url = "/api/programme") {
  button.setAttribute("aria-pressed", String(isOn));
  button.onclick = () => sendCommand("POST", url, body);
}

export function showProgramme({ camera, cameras, programme, matte, hide_anchor: hidesAnchor, quality, outputs }) {
  const { phone } = camera;
  const facts = [
    camera.name,
    camera.size?.join("×"),
    `${camera.fps.toFixed(0)} fps`,
    `${camera.dropped} dropped${phone ? ` here, ${phone.dropped + phone.overflowed} on the phone` : ""}`,
    quality.is_lowered && `quality lowered to keep up: ${quality.level}`,
    ...outputs.map(({ name, state, reason }) => `${name}: ${state}${reason ? `, ${reason}` : ""}`),
  ];
  setText(byId("camera-facts"), camera.has_picture ? facts.filter(Boolean).join(" · ") : "The picture appears here once a camera is sending.");
  byId("switcher").hidden = !cameras.length;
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

function expectedError({ pose, expected_px: px, expected_cm: cm, delay_error_ms: ms }) {
  if (!pose) return "";
  return `Expected error: ${px.toFixed(1)} px, ${cm.toFixed(1)} cm, ${ms === null ? "delay not measured" : `${ms.toFixed(1)} ms`}`;
}

function drawCoverage(canvas, rows) {
  canvas.hidden = !rows.length;
  if (!rows.length) return;
  [canvas.width, canvas.height] = [rows[0].length * 16, rows.length * 16];
  const context = canvas.getContext("2d");
  rows.forEach((row, y) =>
    row.forEach((seen, x) => {
      context.fillStyle = seen ? `rgb(76 214 140 / ${0.25 + 0.75 * seen})` : "#2b3644";
      context.fillRect(x * 16, y * 16, 15, 15);
    }),
  );
}

function showCalibration(part, url, { calibration, alignment }) {
  part("job").hidden = !calibration;
  if (!calibration) return;
  const isRunning = ["collecting", "solving"].includes(calibration.state);
  setText(part("hint"), calibration.text);
  part("hint").classList.toggle("warn", calibration.state === "failed");
  drawCoverage(part("coverage"), calibration.coverage);
  Object.assign(part("share"), { hidden: !isRunning, value: calibration.share });
  setText(part("cancel"), isRunning ? "Cancel" : "Close");
  part("cancel").onclick = () => sendCommand("DELETE", `${url}/calibration`);
  Object.assign(part("align"), { hidden: !alignment || alignment.in_use, onclick: () => sendCommand("POST", `${url}/alignment`) });
}

function showTools(part, url, camera) {
  const tools = {
    lens: () => sendCommand("POST", `${url}/calibration`, { kind: "lens" }),
    measure: () => sendCommand("POST", `${url}/calibration`, { kind: "delay" }),
    background: async () => (await sendCommand("POST", `${url}/background`)) && showToast("Learning the empty room. Keep out of the picture for a second."),
    async map() {
      const saved = await sendCommand("POST", `${url}/map`);
      if (saved) showToast(`Saved ${saved.markers} markers. Next time, start with --board ${saved.path}`);
    },
  };
  for (const [name, onclick] of Object.entries(tools)) Object.assign(part(name), { onclick, disabled: !camera.has_picture });
  const delay = part("delay");
  if (document.activeElement !== delay) delay.value = Math.round(camera.delay_ms);
  delay.onchange = () => sendCommand("POST", `${url}/delay`, { ms: Number(delay.value) });
}

export function showCameras({ cameras }) {
  byId("cameras-card").hidden = !cameras.length;
  showList(byId("cameras"), cameras, {
    template: "camera",
    keyOf: ({ number }) => number,
    fill(part, camera) {
      const { number, name, basis, has_picture: hasPicture } = camera;
      const [text, tone] = TRACKING[basis] ?? [hasPicture ? "not located" : "no picture", "warn"];
      setText(part("name"), cameras.length > 1 ? `${number}. ${name}` : name);
      const markers = `sees ${camera.markers} markers`;
      setText(part("tracking"), basis === "markers" ? markers : basis === "webxr" && camera.markers ? `${text}, ${markers}` : text);
      part("tracking").className = `tag ${tone}`;
      setText(part("error"), expectedError(camera));
      const people = MATTES[camera.matte] ? `People are outlined by ${MATTES[camera.matte]}. ${camera.matte_hint}` : "";
      setText(part("facts"), hasPicture ? `Lens ${LENSES[camera.lens]}. ${people}` : "");
      const screen = part("screen");
      screen.hidden = cameras.length < 2;
      const isWanted = () => screen.isConnected && !document.hidden;
      if (!screen.hidden) screen.viewer ??= showPreview(screen, () => `/api/preview?camera=${number}`, isWanted);
      showTools(part, `/api/cameras/${number}`, camera);
      showCalibration(part, `/api/cameras/${number}`, camera);
    },
  });
}
