// The renderer's messages name its options. This adds where the page has the same choice.

import { state } from "./take.js";

const PLACES = {
  "--sync": "Here, that is “It starts at”, under “Camera and delay”.",
  "--nudge": "Here, move it under “Content”.",
  "--models": "Here, choose the object and its model under “Content”.",
};
const PLACES_WITH_CLIP = { ...PLACES, "--lens": "Here, the clip’s lens file is chosen under “Camera and delay”." };

export function withAdvice(text) {
  const places = state.edit?.clip ? PLACES_WITH_CLIP : PLACES;
  return [text, ...Object.keys(places).filter((option) => text.includes(option)).map((option) => places[option])].join(" ");
}
