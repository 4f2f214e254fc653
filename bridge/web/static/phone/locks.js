// Locks focus or exposure so that the picture stays as it is. Chrome on Android has no such lock: its manual mode
// starts from a default distance and ISO, and it does not report what the automatic mode had chosen. So the page
// measures the picture, and searches for the manual values that give the same picture again.
//
// A `lens` is { capabilities, settings(), apply(constraints), measure() }. `measure` gives { brightness, sharpness } of
// a picture that was taken after the last change. Each search returns the constraints that it found, or throws.

const GAMMA = 2.2;
const EXPOSURE_STEPS = 6;
const MAX_EXPOSURE_TIME = 300; // in tenths of a millisecond. A longer one gives under 30 frames a second
const FOCUS_METRES = [2, 1.3, 3.5, 1, 10, 0.75, 0.55, 0.4, 0.3, 0.22, 0.16, 0.12]; // the likely ones first

const clamp = (value, { min, max }) => Math.min(Math.max(value, min), max);

export async function lockExposure(lens, isSlow) {
  const target = (await lens.measure()).brightness;
  const { iso: isos, exposureTime: times } = lens.capabilities;
  let constraints = { exposureMode: "manual" }; // with no time given, Chrome keeps the last automatic one
  for (let step = 0; ; step++) {
    await lens.apply(constraints);
    const ratio = target / (await lens.measure()).brightness;
    const { exposureTime, iso } = { ...lens.settings(), ...constraints };
    const mustShorten = isSlow && step === 0 && isos && exposureTime > MAX_EXPOSURE_TIME;
    if (Math.abs(ratio - 1) < 0.04 && !mustShorten) return constraints;
    if (step === EXPOSURE_STEPS || !times || !exposureTime) {
      if (Math.abs(ratio - 1) < 0.15) return constraints;
      throw new Error("no manual exposure is as bright as the automatic one");
    }
    const light = exposureTime * ratio ** GAMMA * (isos ? clamp(iso ?? 0, isos) : 1);
    // The ISO changes first, as the automatic time avoids the flicker of lamps.
    const gain = isos ? clamp(Math.round(light / Math.min(exposureTime, MAX_EXPOSURE_TIME)), isos) : 1;
    constraints = { exposureMode: "manual", exposureTime: clamp(light / gain, times), ...(isos && { iso: gain }) };
  }
}

export async function lockFocus(lens) {
  const target = (await lens.measure()).sharpness;
  const range = lens.capabilities.focusDistance;
  const distances = range ? [...new Set(FOCUS_METRES.map((metres) => clamp(metres, range)))] : [];
  let best = { sharpness: -1 };
  for (const values of [{}, ...distances.map((focusDistance) => ({ focusDistance }))]) {
    const constraints = { focusMode: "manual", ...values };
    await lens.apply(constraints);
    const { sharpness } = await lens.measure();
    if (sharpness >= 0.95 * target) return constraints;
    if (sharpness > best.sharpness) best = { sharpness, constraints };
  }
  if (best.sharpness < 0.6 * target) throw new Error("no manual focus is as sharp as the automatic one");
  await lens.apply(best.constraints);
  return best.constraints;
}
