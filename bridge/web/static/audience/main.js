// The booth's part of the feed page: the logo, the replays, the visitor's QR code, and the sign while a take runs.

import { byId, formatDuration, setText, sleep } from "../dom.js";
import { codeCard } from "./code.js";
import { addressOf, element } from "./page.js";
import { replayLayer } from "./replay.js";

const POLL_MS = 500;
const TIMEOUT_MS = 4000;
const DARK_LEVEL = 90; // of 255
const TROUBLES = {
  "cannot record": "The booth cannot record at the moment.",
  "not saved": "Sorry, that clip could not be saved.",
};
const NOTHING = { replay: null, code: null, seconds_left: null, trouble: null };

const screen = byId("screen");
// OBS sends this page to people who are not at the booth, so there it stays the live picture alone.
const isClean = new URLSearchParams(location.search).has("clean") || "obsstudio" in window;
const showReplay = replayLayer(screen);
const showCode = codeCard(screen);
const sign = element(screen, "p", "booth-sign");
let hasLogo = false;

// A logo that was made for white paper would not show on our dark card.
function isDark(logo) {
  const context = Object.assign(document.createElement("canvas"), { width: 64, height: 64 }).getContext("2d");
  context.drawImage(logo, 0, 0, 64, 64);
  const { data } = context.getImageData(0, 0, 64, 64);
  let [light, cover] = [0, 0];
  for (let at = 0; at < data.length; at += 4) {
    light += Math.max(data[at], data[at + 1], data[at + 2]) * data[at + 3];
    cover += data[at + 3];
  }
  return light < DARK_LEVEL * cover;
}

function showLogo() {
  hasLogo = true;
  const logo = new Image();
  logo.onload = () => {
    logo.alt = "";
    logo.className = isDark(logo) ? "booth-logo dark" : "booth-logo";
    screen.querySelector(".holding img").replaceWith(logo);
  };
  logo.onerror = () => setTimeout(() => (hasLogo = false), TIMEOUT_MS); // the next state tries again
  logo.src = addressOf("logo");
}

function show(state) {
  showReplay(state.replay);
  showCode(state.code, state.is_self_signed);
  const isRecording = state.seconds_left !== null;
  setText(sign, isRecording ? `Recording, ${formatDuration(Math.ceil(state.seconds_left))} left` : (TROUBLES[state.trouble] ?? ""));
  sign.classList.toggle("recording", isRecording);
}

async function follow() {
  for (;;) {
    let state = NOTHING; // a screen that has lost the laptop must not keep a visitor's code up
    try {
      const response = await fetch(addressOf("state"), { signal: AbortSignal.timeout?.(TIMEOUT_MS) });
      if (response.ok) state = await response.json();
    } catch {}
    if (state.has_logo && !hasLogo) showLogo();
    show(isClean ? NOTHING : state);
    await sleep(isClean ? 10 * POLL_MS : POLL_MS);
  }
}
follow();
