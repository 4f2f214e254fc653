// Lists the model files in use, each with its size and its clips. The list is folded until it is wanted.

import { byId, setText, showList } from "../dom.js";

function describeSize(sides) {
  const longest = Math.max(...sides);
  const [unit, factor] = longest >= 1 ? ["m", 1] : longest >= 0.01 ? ["cm", 100] : ["mm", 1000];
  const [width, height, depth] = sides.map((side) => Number((side * factor).toFixed(unit === "m" ? 2 : 1)));
  return `${height} ${unit} high, ${width} wide, ${depth} deep`;
}

export function showModels({ models }) {
  byId("models-list").hidden = !models.length;
  setText(byId("model-count"), `(${models.length})`);
  showList(byId("models"), models, {
    template: "model",
    keyOf: ({ key }) => key,
    fill(part, { key, file, size_m: size, clips }) {
      setText(part("key"), key);
      setText(part("file"), file);
      setText(part("facts"), `${describeSize(size)} · ${clips.length ? `clips: ${clips.join(", ")}` : "no clips"}`);
    },
  });
}
