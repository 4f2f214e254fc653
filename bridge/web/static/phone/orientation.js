// Finds which way up the phone is held. Browsers turn a camera's pictures with the screen, so with rotation lock on,
// the pictures are sideways. Angles are in degrees, anticlockwise from portrait as the user sees the screen.

const MIN_TILT = 0.4; // of gravity, along the screen. With less, the camera points down and a small roll turns it all
const MAX_OFF_DEGREES = 30; // from the nearest quarter turn
const STEADY_MS = 1000; // longer than a screen takes to turn by itself

const wrapped = (degrees) => ((degrees % 360) + 360) % 360;

// Turns readings of gravity into a quarter turn that changes only when the phone has clearly been turned.
export class HeldAngle {
  angle = null; // until a reading is clear
  #candidate = null;
  #since = 0;

  // `x` and `y` are the parts of the unit vector "up" that point to the phone's right edge and to its top edge.
  add(x, y, nowMs) {
    const exact = (Math.atan2(x, y) * 180) / Math.PI;
    const nearest = Math.round(exact / 90) * 90;
    const candidate = Math.hypot(x, y) >= MIN_TILT && Math.abs(exact - nearest) <= MAX_OFF_DEGREES ? wrapped(nearest) : null;
    if (candidate !== this.#candidate) [this.#candidate, this.#since] = [candidate, nowMs];
    this.settle(nowMs);
  }

  // Accepts an angle that has held for long enough. It is called apart from `add`, as a still phone may send no readings.
  settle(nowMs) {
    if (this.#candidate !== null && (this.angle === null || nowMs - this.#since >= STEADY_MS)) this.angle = this.#candidate;
  }

  // A screen that turns is not locked, and the system has judged which way is up.
  followScreen(angle) {
    [this.angle, this.#candidate] = [angle, null];
  }
}

// Listens to the motion sensors, and gives the rotation that makes the camera's frames upright.
export class Orientation {
  hasSensor = false;
  #held = new HeldAngle();
  #screenAngle = screenAngle();
  #hasAngles = false;
  #listening = new AbortController();

  // It must be created during a tap, or an iPhone refuses its sensors without asking.
  constructor() {
    for (const sensor of [globalThis.DeviceOrientationEvent, globalThis.DeviceMotionEvent]) sensor?.requestPermission?.().catch(() => {});
    const { signal } = this.#listening;
    addEventListener("deviceorientation", (event) => this.#onAngles(event), { signal });
    addEventListener("devicemotion", (event) => this.#onMotion(event), { signal });
  }

  // How far the phone is turned beyond what its screen assumes.
  get beyondScreen() {
    const angle = screenAngle();
    if (angle !== this.#screenAngle) this.#held.followScreen((this.#screenAngle = angle));
    this.#held.settle(performance.now());
    return wrapped((this.#held.angle ?? angle) - angle);
  }

  // How far the phone is turned from portrait, as the upright picture assumes.
  get angle() {
    return wrapped(this.beyondScreen + this.#screenAngle);
  }

  // Returns the clockwise turn that makes the browser's picture upright.
  correctionFor(facingMode) {
    return wrapped(facingMode === "user" ? this.beyondScreen : -this.beyondScreen);
  }

  // Steps to the next quarter turn, for a phone with no sensor.
  turnByHand() {
    const next = { 0: 90, 90: 270, 270: 180, 180: 0 }[this.beyondScreen]; // the likely ones first
    this.#held.angle = wrapped(this.#screenAngle + next);
  }

  close() {
    this.#listening.abort();
  }

  // These angles mean the same in every browser, so they are preferred.
  #onAngles({ beta, gamma }) {
    if (beta === null || gamma === null) return;
    const [pitch, roll] = [(beta * Math.PI) / 180, (gamma * Math.PI) / 180];
    this.hasSensor = this.#hasAngles = true;
    this.#held.add(-Math.cos(pitch) * Math.sin(roll), Math.sin(pitch), performance.now());
  }

  #onMotion({ accelerationIncludingGravity: force, interval }) {
    if (this.#hasAngles || typeof force?.x !== "number") return;
    // Safari reverses the force. It is known by its interval, which is in seconds where others give milliseconds.
    const length = Math.hypot(force.x, force.y, force.z) * (interval > 0 && interval < 1 ? -1 : 1);
    this.hasSensor = true;
    this.#held.add(force.x / length, force.y / length, performance.now());
  }
}

// The older property comes first, because Safari before 16.4 has no other.
function screenAngle() {
  return wrapped(globalThis.orientation ?? screen.orientation?.angle ?? 0);
}
