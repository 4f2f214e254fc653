// Times are in milliseconds. "Page time" is performance.now().

const KEPT_PINGS = 120; // half a minute, over which two clocks drift by less than a ping can tell
const JUMP_MS = 20;
const MAX_DRIFT = 2e-4;

// The laptop's clock, from the quickest recent ping: the one that can be least lopsided.
export class LaptopClock {
  #pings = [];
  #best = null;
  #wallOffset = 0;

  hear(sent, laptop, received) {
    const ping = { trip: received - sent, offset: laptop - (sent + received) / 2 };
    const best = this.#best;
    if (best && Math.abs(ping.offset - best.offset) > (ping.trip + best.trip) / 2 + JUMP_MS) this.#pings = [];
    this.#pings = [...this.#pings.slice(1 - KEPT_PINGS), ping];
    this.#best = this.#pings.reduce((a, b) => (b.trip < a.trip ? b : a));
    this.#wallOffset = Date.now() - performance.now();
  }

  // Page time stands still while a phone sleeps, and the wall clock does not.
  allowForSleep() {
    const slept = Date.now() - performance.now() - this.#wallOffset;
    if (slept < 200) return;
    for (const ping of this.#pings) ping.offset += slept;
    this.#wallOffset += slept;
  }

  toLaptop(pageTime) {
    return pageTime + this.#best.offset;
  }
}

// A camera's or microphone's timestamps have the true spacing, from an unknown start. Arrival times have the right
// start, and jitter. This keeps the spacing, at the offset of the quickest arrival.
export class MediaClock {
  #offset = 0;
  #last = Infinity;

  constructor(maxLateness) {
    this.maxLateness = maxLateness; // anything later means that the timestamps have jumped
  }

  toPage(mediaTime, arrived) {
    const offset = arrived - mediaTime;
    const continues = mediaTime > this.#last && offset - this.#offset < this.maxLateness;
    this.#offset = continues ? Math.min(offset, this.#offset + (mediaTime - this.#last) * MAX_DRIFT) : offset;
    this.#last = mediaTime;
    return mediaTime + this.#offset;
  }
}
