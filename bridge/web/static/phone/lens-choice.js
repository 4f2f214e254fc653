// Finds the main rear lens. Asked for a rear camera, many Samsungs give the ultra-wide, and iPhones give a virtual
// camera that changes lenses by itself. No browser says which lens is the main one, so this goes by the labels.

const ANDROID_LABEL = /^camera2? (\d+), facing (\w+)/i; // Chrome does not translate it

const facingOf = (camera) => camera.getCapabilities?.().facingMode?.[0];

// Returns the cameras that may be the main rear lens, best first. `defaultLabel` and `facingMode` describe the camera
// that the browser chose by itself. The list is empty if that is already the best. Old browsers do not say which way a
// camera faces until it is open, so the caller must skip any that then faces the user.
export function mainLensCandidates(cameras, defaultLabel, facingMode) {
  const android = cameras.map((camera) => [camera, ANDROID_LABEL.exec(camera.label)]).filter(([, parts]) => parts?.[2] === "back");
  if (android.length) {
    const [[main]] = android.sort(([, a], [, b]) => a[1] - b[1]); // Android gives the main lens the lowest number
    return main.label === defaultLabel ? [] : [main];
  }
  if (facingMode !== "environment" && !/^back/i.test(defaultLabel)) return []; // it is not a phone
  // In every language, an iPhone calls its main lens "Back Camera", and adds words to that for the other rear cameras.
  const isShortForm = ({ label }) => label.length < defaultLabel.length && (defaultLabel.startsWith(label.slice(0, 2)) || defaultLabel.endsWith(label.slice(-2)));
  const mayBeMain = (camera) => camera.label && facingOf(camera) !== "user" && !/^front/i.test(camera.label) && isShortForm(camera);
  return cameras.filter(mayBeMain).sort((a, b) => a.label.length - b.label.length);
}
