// Gives the beep and the flash that mark a take with no camera, so that a separate camera's clip can be synced to it.

import { byId, requestJson, setText, singlePress, sleep } from "../dom.js";
import { sendCommand, showToast } from "./actions.js";

// The renderer searches a clip's sound for exactly these sweeps. Times are in seconds from the mark.
const SWEEPS = [{ from: 0, to: 0.4, hertz: [1000, 3500] }, { from: 0.6, to: 1, hertz: [3500, 1000] }];
const FADE_S = 0.005;
const BLACK_S = 0.3; // before and after the sweeps
const LEAD_S = 0.5;
const CLOCK_READINGS = 5;
const SOUND_WAIT_MS = 1000;

let audio = null;
let take = null; // { name, wasTried } of the running recording, if it has no camera

// A browser plays sound only after the user has pressed something on the page, so call this from a press.
export function allowSound() {
  audio ??= new AudioContext();
  return Promise.race([audio.resume(), sleep(SOUND_WAIT_MS)]);
}

export function scheduleBeep(context, start) {
  for (const { from, to, hertz } of SWEEPS) {
    const [tone, level] = [new OscillatorNode(context), new GainNode(context, { gain: 0 })];
    tone.frequency.setValueAtTime(hertz[0], start + from).linearRampToValueAtTime(hertz[1], start + to);
    level.gain.setValueAtTime(0, start + from).linearRampToValueAtTime(1, start + from + FADE_S);
    level.gain.setValueAtTime(1, start + to - FADE_S).linearRampToValueAtTime(0, start + to);
    tone.connect(level).connect(context.destination);
    tone.start(start + from);
    tone.stop(start + to);
  }
}

// Returns the time, on the clock of `performance.now()`, at which the sound of this context time leaves the speaker.
function heardAt(start) {
  const { contextTime, performanceTime } = audio.getOutputTimestamp();
  if (contextTime && performanceTime) return performanceTime + 1000 * (start - contextTime);
  return performance.now() + 1000 * (start - audio.currentTime + audio.baseLatency + (audio.outputLatency ?? 0));
}

// An animation of opacity keeps its times even while the page's script is busy, which a timer does not.
async function flash(markMs) {
  const cover = byId("flash");
  const show = (element, from, to) => Object.assign(element.animate({ opacity: [1, 1] }, 1000 * (to - from)), { startTime: markMs + 1000 * from });
  cover.hidden = false;
  for (const { from, to } of SWEEPS) show(cover.firstElementChild, from, to);
  await show(cover, -BLACK_S, SWEEPS.at(-1).to + BLACK_S).finished;
  cover.hidden = true;
}

// Returns what to add to `performance.now()` to get the service's clock. The quickest exchange has the least error.
async function measureClockOffset() {
  const readings = [];
  while (readings.length < CLOCK_READINGS) {
    const sent = performance.now();
    const { now_ms: serviceMs } = await requestJson("GET", "/api/status");
    const roundTrip = performance.now() - sent;
    readings.push({ roundTrip, offset: serviceMs - sent - roundTrip / 2 });
  }
  return readings.sort((a, b) => a.roundTrip - b.roundTrip)[0].offset;
}

const giveMark = singlePress(async () => {
  if (take) take.wasTried = true;
  await allowSound();
  const measuring = measureClockOffset().catch((error) => showToast(error.message));
  await sleep(200); // a sound output that has just started does not know its latency yet
  const offsetMs = await measuring;
  if (offsetMs === undefined) return;
  const canBeep = audio.state === "running";
  const start = audio.currentTime + LEAD_S;
  const markMs = canBeep ? heardAt(start) : performance.now() + 1000 * LEAD_S;
  if (canBeep) scheduleBeep(audio, start);
  else showToast("This browser plays no sound, so there is only the flash.");
  await Promise.all([sendCommand("POST", "/api/record/sync", { at_ms: markMs + offsetMs }), flash(markMs)]);
});

byId("sync-mark").onclick = giveMark;

export function showSync({ recording }) {
  const needsMark = Boolean(recording?.needs_sync_mark);
  if (!recording || recording.finishing) take = null;
  else if (take?.name !== recording.name) take = needsMark ? { name: recording.name, wasTried: false } : null;
  byId("sync").hidden = !take;
  if (!take) return;
  const advice = needsMark ? "Start your own camera, then give it a mark to sync by." : "It has a mark to sync by. If your camera missed it, give another.";
  setText(byId("sync-text"), `This take began with no camera. ${advice}`);
  // Only a page on which Record was pressed does this unasked, or every open dashboard would beep.
  if (needsMark && !take.wasTried && audio && recording.seconds > 0) giveMark();
}
