// Times are in milliseconds. "Page time" is performance.now().

const KEPT_PINGS = 120; // half a minute, over which two clocks drift by less than a ping can tell
const JUMP_MS = 20;
const MAX_DRIFT = 2e-4;
const [MIN_DELIVERIES, KEPT_DELIVERIES] = [10, 90];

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

// Safari gives a camera's frames only the times at which they were delivered. The camera itself is steady, so this fits
// a steady rate to the recent deliveries, and puts each frame at the offset of the quickest one.
export class DeliveryClock {
  #recent = [];
  #wasLate = false;

  // `count` is the number of frames that the camera has delivered.
  toPage(count, delivered) {
    if (!(count > this.#recent.at(-1)?.count)) this.#recent = [];
    const fit = this.#fit(count);
    const isLate = fit && delivered - fit.time > 0.6 * fit.period;
    // One late frame was held up. After two, the camera has skipped a frame or changed its rate.
    if (isLate && this.#wasLate) this.#recent = [];
    if (!isLate || this.#wasLate) this.#recent = [...this.#recent.slice(1 - KEPT_DELIVERIES), { count, delivered }];
    this.#wasLate = isLate && !this.#wasLate;
    return fit && !isLate ? Math.min(fit.time, delivered) : delivered;
  }

  #fit(count) {
    const recent = this.#recent;
    if (recent.length < MIN_DELIVERIES) return null;
    const sum = (term) => recent.reduce((total, one) => total + term(one), 0);
    const middle = sum((one) => one.count) / recent.length;
    const period = sum((one) => (one.count - middle) * one.delivered) / sum((one) => (one.count - middle) ** 2);
    return { period, time: Math.min(...recent.map((one) => one.delivered + (count - one.count) * period)) };
  }
}
