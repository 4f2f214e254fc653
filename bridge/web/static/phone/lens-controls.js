// The lens picker, and the focus and exposure locks where the phone offers them.

import { byId } from "../dom.js";

// A lock keeps the value that the camera had arrived at by itself.
const LOCKS = {
  focus: { mode: "focusMode", value: "focusDistance" },
  exposure: { mode: "exposureMode", value: "exposureTime" },
};
const isLocked = (name) => byId(name).getAttribute("aria-pressed") === "true";

export async function showLensControls(track, onProblem) {
  const capabilities = track.getCapabilities?.() ?? {};
  for (const [name, { mode }] of Object.entries(LOCKS)) {
    const button = byId(name);
    button.hidden = !["manual", "continuous"].every((choice) => capabilities[mode]?.includes(choice));
    button.setAttribute("aria-pressed", "false");
    button.onclick = async () => {
      const toggle = () => button.setAttribute("aria-pressed", String(!isLocked(name)));
      toggle();
      await applyLocks(track).catch(() => {
        toggle();
        onProblem(`This phone would not change its ${name}`);
      });
    };
  }

  const lenses = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
  const picker = byId("lens");
  picker.replaceChildren(...lenses.map(({ label, deviceId }, index) => new Option(label || `Lens ${index + 1}`, deviceId)));
  picker.value = track.getSettings().deviceId;
  picker.hidden = lenses.length < 2;
}

// Both at once, as new constraints replace the old.
function applyLocks(track) {
  const settings = track.getSettings();
  const offered = Object.entries(LOCKS).filter(([name]) => !byId(name).hidden);
  const advanced = offered.map(([name, { mode, value }]) =>
    isLocked(name) ? { [mode]: "manual", [value]: settings[value] } : { [mode]: "continuous" },
  );
  return track.applyConstraints({ advanced });
}
