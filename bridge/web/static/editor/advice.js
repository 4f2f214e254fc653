// The renderer's messages name its options. This adds where the page has the same choice.

const PLACES = {
  "--sync": "Here, that is “It starts at”, under “Camera and delay”.",
  "--nudge": "Here, move it under “Content”.",
  "--models": "Here, choose the object and its model under “Content”.",
};

export function withAdvice(text) {
  return [text, ...Object.keys(PLACES).filter((option) => text.includes(option)).map((option) => PLACES[option])].join(" ");
}
