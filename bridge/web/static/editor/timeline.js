// The timeline with its marks, the playhead, the trim, and the keys that step through the take.

import { byId, setText, showList } from "../dom.js";
import { followDrag, onNumber, resetButton, showGroup, showNumber } from "./fields.js";
import { change, clamp, onUpdate, rounded, state, update } from "./take.js";

const MARK_NAMES = { trigger: "Trigger", cut: "Cut", trouble: "Trouble" };
const MOST_MARKS = 600; // an app that sends an RPC with every frame would otherwise fill the page with them

let dragged = null; // the trim's keys, while one of its handles is held

// Frames are counted from 0. Those of a clip from a better camera lie between the take's own, by this many seconds.
const offsetS = () => state.facts.first_s - Math.round(state.facts.first_s * state.facts.rate) / state.facts.rate;
const frameAt = (seconds) => Math.round((seconds - offsetS()) * state.facts.rate);
// A trim keeps the frames from its start until before its end. As in `render`, its times may be a millisecond late.
const frameFrom = (seconds) => Math.ceil((seconds - offsetS() - 0.001) * state.facts.rate);
const timeOf = (frame) => Math.max(Math.floor((offsetS() + frame / state.facts.rate) * 1000 + 1e-6) / 1000, 0);
const frameCount = () => Math.max(Math.round(state.facts.seconds * state.facts.rate), 1);
const percent = (frame) => `${(100 * frame) / frameCount()}%`;

// The frames that have pictures. A clip from a better camera may cover only a part of the take.
const available = () => [frameAt(state.facts.first_s), Math.min(frameAt(state.facts.last_s) + 1, frameCount())];

function kept() {
  const { start_s: startS, end_s: endS } = { ...state.edit, ...dragged };
  const [first, end] = available();
  return [clamp(frameFrom(startS ?? 0), first, end), clamp(endS === null ? end : frameFrom(endS), first, end)];
}

export const keptSeconds = () => (kept()[1] - kept()[0]) / state.facts.rate;

function goTo(frame) {
  const [first, end] = available();
  update({ atS: timeOf(clamp(frame, first, end - 1)) });
}

const step = (frames) => goTo(frameAt(state.atS) + frames);
const startPatch = (frame) => ({ start_s: frame > 0 ? timeOf(frame) : null });
const endPatch = (frame) => ({ end_s: frame < frameCount() ? timeOf(frame) : null });

// A start after the end, or an end before the start, gives the other one up.
function startHere() {
  const frame = frameAt(state.atS);
  change({ ...startPatch(frame), ...(frame >= kept()[1] && { end_s: null }) });
}

function endHere() {
  const end = frameAt(state.atS) + 1;
  change({ ...endPatch(end), ...(end <= kept()[0] && { start_s: null }) });
}

function nextMark() {
  const frames = state.facts.marks.map((mark) => frameAt(mark.start_s)).sort((a, b) => a - b);
  const last = available()[1] - 1;
  if (frames.length) goTo(frames.find((frame) => Math.min(frame, last) > frameAt(state.atS)) ?? frames[0]);
}

function framesUnder({ clientX }) {
  const { left, width } = byId("track").getBoundingClientRect();
  return ((clientX - left) / width) * frameCount();
}

byId("track").onpointerdown = (event) => {
  const move = (to) => goTo(Math.floor(framesUnder(to)));
  move(event);
  followDrag(event, move);
};

function onHandle(id, side, moveTo) {
  byId(id).onpointerdown = (event) => {
    const offset = kept()[side] - framesUnder(event);
    const finish = async (isDropped) => {
      if (dragged && isDropped) await change(dragged);
      dragged = null;
      update();
    };
    followDrag(event, (to) => moveTo(Math.round(framesUnder(to) + offset)), finish);
  };
}

onHandle("start-handle", 0, (wanted) => {
  const frame = clamp(wanted, 0, kept()[1] - 1);
  dragged = startPatch(frame);
  goTo(frame);
});
onHandle("end-handle", 1, (wanted) => {
  const end = clamp(wanted, kept()[0] + 1, frameCount());
  dragged = endPatch(end);
  goTo(end - 1);
});

const KEYS = {
  arrowleft: (isFar) => step(isFar ? -Math.round(state.facts.rate) : -1),
  arrowright: (isFar) => step(isFar ? Math.round(state.facts.rate) : 1),
  home: () => goTo(kept()[0]),
  end: () => goTo(kept()[1] - 1),
  i: startHere,
  o: endHere,
  m: nextMark,
};

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key?.toLowerCase()];
  const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
  if (!action || isTaken || !state.facts || event.target.closest("input:not([type=checkbox]), select, dialog")) return;
  event.preventDefault();
  action(event.shiftKey);
});

byId("back").onclick = () => step(-1);
byId("forward").onclick = () => step(1);
byId("next-mark").onclick = nextMark;
byId("start-here").onclick = startHere;
byId("end-here").onclick = endHere;
resetButton("trim").onclick = () => change({ start_s: null, end_s: null });

function typedTrim(patch) {
  return (edit) => {
    const { start_s: startS, end_s: endS } = { ...edit, ...patch };
    if (endS !== null && endS <= (startS ?? 0)) throw new Error("The end should be later than the start.");
    if (state.facts && frameFrom(startS ?? 0) >= frameCount()) throw new Error("The start should be before the end of the take.");
    return patch;
  };
}

onNumber("start", (seconds) => typedTrim({ start_s: seconds }));
onNumber("end", (seconds) => typedTrim({ end_s: seconds }));

function clock(seconds) {
  const hundredths = Math.round(seconds * 100);
  return `${Math.floor(hundredths / 6000)}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

const textOf = ({ kind, text }) => `${MARK_NAMES[kind]}: ${text}`;
let marksShown = null;

function showMarks({ marks }) {
  if (marks === marksShown) return;
  marksShown = marks;
  const slotOf = ({ kind, start_s: startS }, index) => (kind === "trigger" ? `slot ${Math.round((startS / state.facts.seconds) * MOST_MARKS)}` : index);
  showList(byId("marks"), [...new Map(marks.map((mark, index) => [slotOf(mark, index), mark]))], {
    template: "mark",
    keyOf: ([slot]) => slot,
    fill(part, [, mark]) {
      const [first, isSpan] = [frameAt(mark.start_s), mark.kind === "trouble"];
      Object.assign(part(), { className: `mark ${mark.kind}`, title: textOf(mark) });
      Object.assign(part().style, { left: percent(isSpan ? first : first + 0.5), width: isSpan ? percent(frameAt(mark.end_s) - first) : "" });
      part().onpointerdown = isSpan ? null : (event) => (event.stopPropagation(), goTo(first));
    },
  });
}

onUpdate(({ edit, facts, atS, frame: shown }) => {
  if (!edit) return;
  showNumber("start", edit.start_s || null);
  showNumber("end", edit.end_s, facts ? rounded(facts.seconds, 2) : "");
  const isTrimmed = edit.start_s > 0 || edit.end_s !== null;
  showGroup("trim", [isTrimmed && `${rounded(edit.start_s, 2)} s to ${edit.end_s === null ? "the end" : `${rounded(edit.end_s, 2)} s`}`]);
  byId("timeline").inert = byId("start-here").disabled = byId("end-here").disabled = !facts;
  if (!facts) return;
  const [first, end] = kept();
  const frame = clamp(frameAt(atS), available()[0], available()[1] - 1);
  if (frame !== frameAt(atS)) queueMicrotask(() => goTo(frame));
  Object.assign(byId("kept").style, { left: percent(first), width: percent(end - first) });
  byId("start-handle").style.left = percent(first);
  byId("end-handle").style.left = percent(end);
  byId("playhead").style.left = percent(frame + 0.5);
  Object.assign(byId("playhead"), { ariaValueMin: 0, ariaValueMax: frameCount() - 1, ariaValueNow: frame, ariaValueText: clock(atS) });
  setText(byId("time"), `${clock(atS)} / ${clock(facts.seconds)}`);
  byId("left-out").hidden = Boolean(dragged) || (frameAt(shown.at_s) >= first && frameAt(shown.at_s) < end);
  showMarks(facts);
  const here = facts.marks.filter((mark) => frame === frameAt(mark.start_s) || (frame > frameAt(mark.start_s) && frame < frameAt(mark.end_s)));
  setText(byId("mark-text"), here.map(textOf).join(" · "));
  byId("mark-text").title = byId("mark-text").textContent;
  byId("next-mark").hidden = !facts.marks.length;
});
