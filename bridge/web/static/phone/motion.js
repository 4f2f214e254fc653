// Collects the readings of the gyroscope and of gravity, which go to the laptop in the frames' headers.

const MIN_SPACING_MS = 4; // browsers give 60 readings a second, so anything quicker than this is a fault
const MAX_READINGS = 100; // that wait for a frame. The oldest are dropped
const AHEAD_MS = 50; // a frame also takes the readings from just after its own time
const MAX_VALUE = 1e4;

const vectorOf = (...values) => (values.every((value) => Number.isFinite(value) && Math.abs(value) < MAX_VALUE) ? values : null);
const rounded = (value, digits) => Number(value.toFixed(digits));

// Turns a vector from the phone's axes to those of the upright picture: x right, y up, and z toward the viewer.
// `angle` is how far the phone is turned anticlockwise from portrait, as the user sees its screen.
function inPictureAxes([x, y, z], { angle, facingMode }) {
  const [right, up] = { 0: [x, y], 90: [-y, x], 180: [-x, -y], 270: [y, -x] }[angle] ?? [x, y];
  return facingMode === "user" ? [-right, up, -z] : [right, up, z];
}

// Listens to `devicemotion`. `Orientation` asks for the permission that an iPhone needs.
export class MotionSensors {
  #readings = [];
  #lastTime = -Infinity;
  #listening = new AbortController();

  constructor() {
    addEventListener("devicemotion", (event) => this.#onMotion(event), { signal: this.#listening.signal });
  }

  // Removes the readings that belong to a frame, and returns them in the form of devices/phone/readings.py.
  drainFor({ pageTime, angle, facingMode }) {
    const later = this.#readings.findIndex(({ time }) => time > pageTime + AHEAD_MS);
    const turned = (vector, digits) => vector && inPictureAxes(vector, { angle, facingMode }).map((value) => rounded(value, digits));
    const due = this.#readings.splice(0, later < 0 ? Infinity : later);
    return due.map(({ time, rate, gravity }) => [rounded(time - pageTime, 2), turned(rate, 5), turned(gravity, 3)]);
  }

  close() {
    this.#listening.abort();
  }

  #onMotion({ timeStamp, rotationRate, accelerationIncludingGravity: force, acceleration }) {
    const time = Math.min(timeStamp, performance.now());
    if (!(time >= this.#lastTime + MIN_SPACING_MS)) return;
    // In Chrome and Safari, alpha is about x, beta about y and gamma about z, unlike in `deviceorientation`.
    const rate = vectorOf(rotationRate?.alpha, rotationRate?.beta, rotationRate?.gamma)?.map((degrees) => (degrees * Math.PI) / 180) ?? null;
    const own = vectorOf(acceleration?.x, acceleration?.y, acceleration?.z) ?? [0, 0, 0];
    const gravity = vectorOf(force?.x, force?.y, force?.z)?.map((value, axis) => value - own[axis]) ?? null;
    if (!rate && !gravity) return;
    this.#lastTime = time;
    if (this.#readings.push({ time, rate, gravity }) > MAX_READINGS) this.#readings.shift();
  }
}
