// Folds the controls under the picture, and tells the style sheet how much room is left for the picture itself.

import { byId } from "../dom.js";

function publishHeight(element, property) {
  new ResizeObserver(() => document.documentElement.style.setProperty(property, `${element.offsetHeight}px`)).observe(element);
}

export function setExpanded(toggle, isOpen) {
  toggle.setAttribute("aria-expanded", String(isOpen));
  byId(toggle.getAttribute("aria-controls")).hidden = !isOpen;
}

export function startLayout() {
  publishHeight(byId("top"), "--top");
  publishHeight(byId("live-controls"), "--controls");
  const toggles = [byId("nudge-toggle"), byId("options-toggle")];
  for (const toggle of toggles) {
    toggle.onclick = () => toggles.forEach((one) => setExpanded(one, one === toggle && one.getAttribute("aria-expanded") === "false"));
  }
}
