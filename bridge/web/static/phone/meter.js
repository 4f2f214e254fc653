// Measures the camera's frames, for the hint about dim light and for the focus and exposure locks.

const SIDE = 256;
const KEPT_INTERVALS = 45;
const SETTLE_FRAMES = 6; // a camera takes several frames to act on a change
const TIMEOUT_MS = 5000;

// Measures the frame rate all the time, and a frame's brightness and sharpness on request.
export class FrameMeter {
  #intervals = [];
  #lastTime = null;
  #request = null;

  // The median rate, so that a stall does not count. It is null until enough frames have come.
  get fps() {
    const sorted = [...this.#intervals].sort((a, b) => a - b);
    return sorted.length < KEPT_INTERVALS / 3 ? null : 1000 / sorted[sorted.length >> 1];
  }

  add({ source, pageTime }) {
    if (this.#lastTime !== null) this.#intervals = [...this.#intervals.slice(1 - KEPT_INTERVALS), pageTime - this.#lastTime];
    this.#lastTime = pageTime;
    if (this.#request && --this.#request.framesLeft === 0) this.#request.resolve(measureImage(source));
  }

  // Resolves with the { brightness, sharpness } of a frame that comes once the camera has settled.
  measure() {
    return new Promise((resolve, reject) => {
      this.#request = { resolve, framesLeft: SETTLE_FRAMES };
      setTimeout(reject, TIMEOUT_MS, new Error("the camera gives no frames"));
    });
  }
}

function measureImage(source) {
  const [width, height] = [source.displayWidth ?? source.width, source.displayHeight ?? source.height];
  const context = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE }).getContext("2d", { willReadFrequently: true });
  const greenOf = (...area) => {
    context.drawImage(source, ...area, 0, 0, SIDE, SIDE);
    return context.getImageData(0, 0, SIDE, SIDE).data.filter((_, index) => index % 4 === 1);
  };
  const brightness = 1 + greenOf(0, 0, width, height).reduce((sum, level) => sum + level, 0) / SIDE ** 2;
  // Autofocus looks at the middle. It is not scaled down much, as that would hide the blur.
  const side = Math.min(width, height) / 2;
  const middle = greenOf((width - side) / 2, (height - side) / 2, side, side);
  let edges = 0;
  for (let at = SIDE; at < middle.length; at++) {
    edges += (middle[at] - middle[at - SIDE]) ** 2 + (at % SIDE ? (middle[at] - middle[at - 1]) ** 2 : 0);
  }
  return { brightness, sharpness: edges / brightness ** 2 };
}
