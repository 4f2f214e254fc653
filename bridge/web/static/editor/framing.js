// The controls for the video's shape and size, its crop and its inset.

import { byId, setText } from "../dom.js";
import { followDrag, onChoice, onNumber, resetButton, showChoices, showGroup, showNumber } from "./fields.js";
import { change, clamp, onUpdate, rounded, state, update } from "./take.js";

const SHAPES = [["", "As filmed"], ["16:9", "16:9, wide"], ["1:1", "1:1, square"], ["4:5", "4:5"], ["9:16", "9:16, tall"]];
const SHORT_SIDES = [360, 720, 1080, 2160];
const CORNERS = ["top-left", "top-right", "bottom-left", "bottom-right"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = 0.02;

let dragged = null; // the crop's place, while it is held

function ratioOf(shape) {
  const [width, height] = shape?.split(/[:x/]/i) ?? state.facts?.source_size ?? [16, 9];
  return width / height;
}

const heightFor = (shortSide, shape) => 2 * Math.round(shortSide / Math.min(ratioOf(shape), 1) / 2);
const cropPlace = () => dragged ?? state.edit.crop ?? state.frame.crop_place;

// The place is a share of how far the crop can travel. Along an axis that it fills, it stays as it is.
function shifted({ x, y }, across, down) {
  const [, , width, height] = state.frame.crop;
  const along = (place, shift, size) => (size < 0.999 ? rounded(clamp(place + shift / (1 - size), 0, 1), 4) : place);
  return { x: along(x, across, width), y: along(y, down, height) };
}

byId("crop").onpointerdown = (event) => {
  const [from, { width, height }] = [cropPlace(), byId("picture").getBoundingClientRect()];
  const move = ({ clientX, clientY }) => {
    dragged = shifted(from, (clientX - event.clientX) / width, (clientY - event.clientY) / height);
    update();
  };
  followDrag(event, move, async (isDropped) => {
    if (dragged && isDropped) await change({ crop: dragged });
    dragged = null;
    update();
  });
};

byId("crop").onkeydown = (event) => {
  const arrow = ARROWS[event.key];
  if (!arrow) return;
  event.preventDefault();
  change(() => ({ crop: shifted(cropPlace(), arrow[0] * KEY_STEP, arrow[1] * KEY_STEP) }));
};

byId("place-crop").onclick = () => {
  if (!state.edit.crop) change({ crop: state.frame.crop_place });
  update({ isPlacingCrop: true });
};
byId("crop-done").onclick = () => update({ isPlacingCrop: false });
byId("framing").ontoggle = () => update({ isPlacingCrop: false });

function stopPlacing(patch) {
  update({ isPlacingCrop: false });
  return patch;
}

byId("follow").onclick = () => change(stopPlacing({ crop: null }));
resetButton("framing").onclick = () => change(stopPlacing({ shape: null, height: null, crop: null, inset: null }));
onChoice("shape", (shape) =>
  stopPlacing((edit) => {
    const shortSide = SHORT_SIDES.find((side) => heightFor(side, edit.shape) === edit.height);
    return { shape, crop: null, height: shortSide ? heightFor(shortSide, shape) : edit.height };
  }),
);
onChoice("size", (height) => ({ height: height && Number(height) }));
onChoice("inset", (choice) => stopPlacing({ inset: choice && { shown: choice !== "none", corner: CORNERS.includes(choice) ? choice : null } }));
onNumber("inset-size", (size) => stopPlacing({ inset: { size } }));

function showCrop({ edit, frame, isPlacingCrop }) {
  const canMove = Boolean(frame) && Math.min(frame.crop[2], frame.crop[3]) < 0.999;
  byId("crop-row").hidden = !canMove;
  byId("place-crop").ariaPressed = isPlacingCrop;
  byId("follow").hidden = !edit.crop;
  byId("crop-done").hidden = !isPlacingCrop;
  byId("crop").hidden = !frame?.isWhole;
  if (!frame?.isWhole) return;
  const [{ x, y }, [, , width, height]] = [cropPlace(), frame.crop];
  const shares = { left: x * (1 - width), top: y * (1 - height), width, height };
  for (const [name, share] of Object.entries(shares)) byId("crop").style[name] = `${100 * share}%`;
}

onUpdate(({ edit, facts, frame }) => {
  if (!edit) return;
  const { shape, height, crop, inset } = edit;
  showChoices("shape", SHAPES, shape);
  const usual = height === null && facts ? `Usual (${facts.size.join("×")})` : "Usual";
  showChoices("size", [["", usual], ...SHORT_SIDES.map((side) => [heightFor(side, shape), `${side}p`])], height);
  showCrop(state);
  const corners = CORNERS.map((corner) => [corner, `Wearer’s view, ${corner.replace("-", " ")}`]);
  showChoices("inset", [["", "As recorded"], ["none", "None"], ["any", "Wearer’s view"], ...corners], inset.shown === null ? "" : inset.shown ? (inset.corner ?? "any") : "none");
  byId("inset-size-row").hidden = !(inset.shown ?? frame?.has_inset);
  showNumber("inset-size", inset.size ?? 0.3);
  if (inset.size === null && !state.unsaved && document.activeElement !== byId("inset-size")) setText(byId("inset-size").nextElementSibling, "usual");
  const hasInset = Object.values(inset).some((value) => value !== null);
  showGroup("framing", [shape, height && `${height} px high`, crop && "crop placed", hasInset && (inset.shown === false ? "no inset" : "inset")]);
});
