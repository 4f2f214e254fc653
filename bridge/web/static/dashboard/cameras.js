// Shows the cameras: how well each is tracked, its delay, and its calibrations.

import { byId, requestJson, setText, showList } from "../dom.js";
import { showPreview } from "../viewer.js";
import { sendCommand, showToast } from "./actions.js";

const TRACKING = {
  markers: ["sees the anchor", "good"],
  features: ["follows the room", "good"],
  tripod: ["standing still", "good"],
  webxr: ["tracked by WebXR", "good"],
  fading: ["lost", "bad"],
};
const MAX_DELAY_MS = 2000;
const LENSES = { unconfirmed: "guessed from an earlier camera of the same name", assumed: "guessed", file: "from its file", remembered: "remembered", movement: "learned from movement", calibrated: "calibrated", reported: "reported by the phone" };
const MATTES = { background: "the clean background", chroma: "a chroma key", model: "the segmentation model", body: "a body shape" };

const isCalibrating = ({ calibration }) => ["collecting", "solving"].includes(calibration?.state);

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
  const isRunning = isCalibrating({ calibration });
  setText(part("hint"), calibration.text);
  part("hint").classList.toggle("warn", calibration.state === "failed");
  drawCoverage(part("coverage"), calibration.coverage);
  Object.assign(part("share"), { hidden: !isRunning, value: calibration.share });
  setText(part("cancel"), isRunning ? "Cancel" : "Close");
  part("cancel").onclick = () => sendCommand("DELETE", `${url}/calibration`);
  Object.assign(part("align"), { hidden: !alignment || alignment.in_use, onclick: () => sendCommand("POST", `${url}/alignment`) });
}

// Returns the milliseconds that were typed, or null. "1,500" is refused, as it is 1.5 to some and 1500 to others.
function parseDelay(typed) {
  const number = typed.normalize("NFKC").replace("−", "-").trim().match(/^([-+]?\d+(?:\.\d+|,\d{1,2})?)\s*(?:ms)?$/i)?.[1];
  const ms = Number(number?.replace(",", "."));
  return Math.abs(ms) <= MAX_DELAY_MS ? ms : null;
}

function showRefusal(part, text) {
  part("refusal").hidden = !text;
  setText(part("refusal"), text);
}

// Sends a tool's command. A refusal stays beside the tools until the next one is used.
function useTool(part, url, body) {
  showRefusal(part, "");
  return requestJson("POST", url, body).catch((error) => showRefusal(part, error.message));
}

function showDelay(part, url, camera) {
  const field = part("delay");
  const inUse = String(Math.round(camera.delay_ms * 10) / 10);
  if (document.activeElement !== field) field.value = inUse;
  field.onchange = () => {
    const ms = parseDelay(field.value);
    if (ms !== null) return useTool(part, `${url}/delay`, { ms });
    showRefusal(part, `The delay stays at ${inUse} ms. Type a number from -${MAX_DELAY_MS} to ${MAX_DELAY_MS}, such as 80 or 62.5.`);
    field.value = inUse;
  };
}

function showTools(part, url, camera) {
  const tools = {
    lens: () => useTool(part, `${url}/calibration`, { kind: "lens" }),
    measure: () => useTool(part, `${url}/calibration`, { kind: "delay" }),
    background: async () => (await useTool(part, `${url}/background`)) && showToast("Learning the empty room. Keep out of the picture for a second."),
    map: () => useTool(part, `${url}/map`),
  };
  for (const [name, onclick] of Object.entries(tools)) Object.assign(part(name), { onclick, disabled: !camera.has_picture });
  if (isCalibrating(camera)) part("lens").disabled = part("measure").disabled = true;
  const saved = camera.saved_map;
  part("saved-map").hidden = !saved;
  if (!saved) return;
  setText(part("map-text"), `The map of ${saved.markers} markers is saved. Next time, start with`);
  setText(part("map-option"), `--board "${saved.path}"`);
}

function summaryOf(cameras) {
  const busy = cameras.find(isCalibrating);
  return busy ? `measuring the ${busy.calibration.kind}` : "lens and delay";
}

export function showCameras({ cameras, has_real_camera: hasRealCamera }) {
  byId("cameras-card").hidden = !hasRealCamera;
  setText(byId("cameras-note"), summaryOf(cameras));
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
      const isWanted = () => screen.isConnected && byId("cameras-card").open && !document.hidden;
      if (!screen.hidden) screen.viewer ??= showPreview(screen, () => `/api/preview?camera=${number}`, isWanted);
      showTools(part, `/api/cameras/${number}`, camera);
      showDelay(part, `/api/cameras/${number}`, camera);
      showCalibration(part, `/api/cameras/${number}`, camera);
    },
  });
}
