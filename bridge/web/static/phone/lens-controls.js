// Shows the lens picker, and the buttons that lock focus and exposure where the phone offers that.

import { byId } from "../dom.js";
import { listCameras } from "./camera.js";
import { lockExposure, lockFocus } from "./locks.js";

const LOCKS = {
  focus: { mode: "focusMode", search: lockFocus },
  exposure: { mode: "exposureMode", search: lockExposure },
};

export async function showLensControls(camera, showNotice) {
  const { track, meter } = camera;
  const capabilities = track.getCapabilities?.() ?? {};
  const applied = {}; // the constraints of each lock that is offered
  const disableButtons = (disabled) => Object.keys(LOCKS).forEach((name) => (byId(name).disabled = disabled));
  for (const [name, { mode, search }] of Object.entries(LOCKS)) {
    const button = byId(name);
    const automatic = { [mode]: "continuous" };
    button.hidden = !["manual", "continuous"].every((choice) => capabilities[mode]?.includes(choice));
    button.setAttribute("aria-pressed", "false");
    if (!button.hidden) applied[name] = automatic;
    // Both locks are applied at once, as new constraints replace the old.
    const apply = (constraints) => track.applyConstraints({ advanced: Object.values({ ...applied, [name]: constraints }) });
    const lens = { capabilities, apply, settings: () => track.getSettings(), measure: () => meter.measure() };
    button.onclick = async () => {
      const wasLocked = applied[name] !== automatic;
      disableButtons(true);
      try {
        if (wasLocked) await apply(automatic);
        else showNotice(`Hold still while the ${name} is locked`);
        applied[name] = wasLocked ? automatic : await search(lens, camera.isSlow);
      } catch {
        await apply(applied[name]).catch(() => {}); // the track may have ended
        showNotice(`This phone could not ${wasLocked ? "unlock" : "lock"} its ${name}`);
      }
      if (track === camera.track) button.setAttribute("aria-pressed", String(applied[name] !== automatic));
      disableButtons(false);
    };
  }

  const lenses = await listCameras();
  const picker = byId("lens");
  picker.replaceChildren(...lenses.map(({ label, deviceId }, index) => new Option(label || `Lens ${index + 1}`, deviceId)));
  picker.value = track.getSettings().deviceId;
  picker.hidden = lenses.length < 2;
}

// WebXR chooses the lens itself, and has no locks.
export function hideLensControls() {
  for (const id of ["lens", ...Object.keys(LOCKS)]) byId(id).hidden = true;
}
