// Converts timestamps from the camera's and the microphone's clocks to page time, and from that to the laptop's clock.
// Times are in milliseconds. "Page time" is performance.now().

const KEPT_PINGS = 120; // half a minute, over which two clocks drift by less than a ping can tell
const JUMP_MS = 20;
const MAX_DRIFT = 2e-4;
const [MIN_DELIVERIES, KEPT_DELIVERIES] = [10, 90];

// Estimates the laptop's clock from the recent ping with the shortest round trip, whose two ways can differ the least.
export class LaptopClock {
  #pings = [];
  #best = null;
  #wallOffset = 0;

  // `sent` and `received` are page times, and `laptop` is the time in the reply.
  addPing(sent, laptop, received) {
    const ping = { roundTrip: received - sent, offset: laptop - (sent + received) / 2 };
    const best = this.#best;
    if (best && Math.abs(ping.offset - best.offset) > (ping.roundTrip + best.roundTrip) / 2 + JUMP_MS) this.#pings = [];
    this.#pings = [...this.#pings.slice(1 - KEPT_PINGS), ping];
    this.#best = this.#pings.reduce((a, b) => (b.roundTrip < a.roundTrip ? b : a));
    this.#wallOffset = Date.now() - performance.now();
  }

  // Corrects the estimate after a sleep, during which page time stands still and the wall clock does not.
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

// Converts a camera's or a microphone's timestamps to page time. They have the true spacing, but an unknown start.
// Arrival times have the right start, but they jitter. This keeps the spacing, at the offset of the quickest arrival.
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

// Estimates capture times in Safari, which gives only the times at which frames were delivered. The camera itself is
// steady, so this fits a constant rate to the recent deliveries, and puts each frame at the offset of the quickest one.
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
