// Keeps the picture in step with the edit and the playhead. While it is not, the page says so.

import { byId, setText, showList, sleep } from "../dom.js";
import { withAdvice } from "./advice.js";
import { call, onUpdate, state, takeUrl, update } from "./take.js";

const MAX_SIDE_PX = 960;
const RETRY_MS = 1000;
const canvas = byId("picture").querySelector("canvas");

let answered = null; // what the last still or failure was for
let isAsking = false;

const wanted = () => JSON.stringify([state.edit, state.atS, state.isPlacingCrop]);

export function showCover(text, { share, isProblem = false } = {}) {
  byId("cover").hidden = !text;
  setText(byId("cover-text"), text);
  byId("cover").className = isProblem ? "warn" : "working";
  byId("cover-share").hidden = isProblem;
  if (share) byId("cover-share").value = share;
  else byId("cover-share").removeAttribute("value");
}

async function draw(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const image = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  byId("picture").style.setProperty("--ratio", image.width / image.height);
  byId("picture").hidden = false;
  image.close();
}

async function askOnce() {
  const [asked, isWhole] = [wanted(), state.isPlacingCrop];
  const reply = await call("POST", `${takeUrl}/edit/still`, { at_s: state.atS, max_side: MAX_SIDE_PX, whole: isWhole });
  if (reply.state === "working") return showCover(reply.step, { share: reply.share });
  answered = asked;
  if (reply.state === "failed") return showCover(withAdvice(reply.text), { isProblem: true });
  await draw(reply.picture);
  showCover("");
  return update({ facts: reply.facts, frame: { ...reply.frame, isWhole } });
}

// Only one request is open at a time, and the next asks for whatever is wanted by then.
async function catchUp() {
  isAsking = true;
  while (answered !== wanted()) {
    await askOnce().catch((error) => {
      answered = null;
      showCover(error.message, { isProblem: true });
      return sleep(RETRY_MS);
    });
  }
  isAsking = false;
  update();
}

// The service closes a take that no page shows. This has it opened again before the user's next change.
export function redraw() {
  answered = null;
  update();
}

onUpdate(({ edit, facts, frame, unsaved }) => {
  if (edit && !isAsking && answered !== wanted()) catchUp();
  byId("stage").ariaBusy = isAsking || unsaved > 0;
  const warnings = [...new Set([...(facts?.warnings ?? []), ...(frame?.warnings ?? [])])];
  byId("warnings").hidden = !warnings.length;
  setText(byId("warning-count"), warnings.length > 1 ? `${warnings.length} warnings: ${warnings[0]}` : (warnings[0] ?? ""));
  showList(byId("warning-list"), warnings, { template: "line", keyOf: (text) => text, fill: (part, text) => setText(part(), withAdvice(text)) });
});
