// The connection to the laptop: a WebSocket, or POSTs where that is refused. It mends itself.

import { sleep } from "../dom.js";
import { LaptopClock } from "./clock.js";
import { Outbox, pack } from "./outbox.js";
import { recall, remember } from "./storage.js";

const PING_EVERY_MS = 250;
const SILENCE_MS = 4000;
const MAX_IN_FLIGHT = 256 << 10;

const randomName = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16)).join("");

// Kept, so that the laptop knows this phone again after a reload.
const phoneSecret = () => recall("phone") ?? remember("phone", randomName());

export class Link {
  clock = new LaptopClock();
  outbox = new Outbox();
  news = {}; // the reply to the latest ping
  dropped = 0;
  overflowed = 0;
  microphone = null;
  #heard = -Infinity;
  #newsAt = -Infinity;
  #closed = false;
  #flush = () => {};

  constructor({ onNews, onRefusal }) {
    Object.assign(this, { onNews, onRefusal });
    const token = new URLSearchParams(location.search).get("token") ?? "";
    this.query = new URLSearchParams({ token, phone: phoneSecret(), session: randomName() });
    this.#run();
  }

  get isConnected() {
    return performance.now() - this.#heard < 1500;
  }

  get hasRoom() {
    // With no fresh news, someone may have pressed Record on the laptop.
    return this.outbox.hasRoom(Boolean(this.news.recording) || performance.now() - this.#newsAt > 3 * PING_EVERY_MS);
  }

  send(header, payload) {
    this.outbox.add(header, payload);
    this.#flush();
  }

  close() {
    this.#closed = true;
  }

  // Tells the laptop that nothing more will come, so that Stop need not wait for this page.
  announceLeaving() {
    navigator.sendBeacon(`/phone/packets?${this.query}`, this.#ping(0, { has_left: true }));
  }

  async #run() {
    let refusalsLeft = 1;
    while (!this.#closed) {
      // Once a socket has worked, a failure is more likely the end of a gap than a refusal.
      if (await this.#useSocket()) refusalsLeft = 3;
      else if ((await this.#post(this.#ping())) && --refusalsLeft <= 0) await this.#usePosts();
      await sleep(200);
    }
  }

  // On a socket, a ping arrives after all that was sent before it. A POST can overtake another.
  #ping(packets = this.outbox.length, more = {}) {
    const { dropped, overflowed, microphone } = this;
    const queued = packets + (microphone?.isBehind ? 1 : 0);
    return pack({ kind: "ping", sent_ms: performance.now(), dropped, overflowed, queued, microphone: microphone?.state, ...more });
  }

  #hear(reply) {
    if (this.#closed) return;
    this.#heard = performance.now();
    if (reply.ack) this.outbox.acknowledge(reply.ack);
    if (reply.ping === null) return;
    this.clock.hear(reply.ping, reply.now_ms, this.#heard);
    [this.news, this.#newsAt] = [reply, this.#heard];
    // A slow reply may be older than the recording.
    if (!reply.recording && this.#heard - reply.ping < 1000) this.outbox.dropIfStale();
    this.onNews(reply);
  }

  // Resolves when the socket has ended, with whether it ever answered.
  #useSocket() {
    return new Promise((resolve) => {
      const socket = new WebSocket(`wss://${location.host}/phone/socket?${this.query}`);
      let answered = false;
      let silentTicks = 0; // counted, not timed, so that a stall of this page is not blamed on the network
      const ping = () => socket.readyState === WebSocket.OPEN && socket.send(this.#ping(this.outbox.unsent));
      const end = () => {
        clearInterval(timer);
        socket.onopen = socket.onmessage = socket.onclose = null;
        this.#flush = () => {};
        socket.close();
        resolve(answered);
      };
      const tick = () => (this.#closed || ++silentTicks * PING_EVERY_MS > SILENCE_MS ? end() : ping());
      const timer = setInterval(tick, PING_EVERY_MS);
      socket.onclose = end;
      socket.onopen = () => {
        this.outbox.rewind();
        ping();
        this.#flush = () => {
          const packets = socket.bufferedAmount < MAX_IN_FLIGHT && this.outbox.take(MAX_IN_FLIGHT);
          if (packets) socket.send(packets);
        };
      };
      socket.onmessage = ({ data }) => {
        [answered, silentTicks] = [true, 0];
        this.#hear(JSON.parse(data));
        this.#flush();
      };
    }).catch(() => false);
  }

  async #usePosts() {
    let works = true;
    // Pings go by themselves, as one behind a large frame would be lopsided.
    const pinging = (async () => {
      while (works && !this.#closed) {
        await sleep(PING_EVERY_MS);
        if (!(await this.#post(this.#ping()))) works = false;
      }
    })();
    while (works && !this.#closed) {
      this.outbox.rewind();
      const packets = this.outbox.take(MAX_IN_FLIGHT);
      if (packets && !(await this.#post(packets))) works = false;
      await sleep(10);
    }
    await pinging;
  }

  async #post(packets) {
    try {
      const options = { method: "POST", body: packets, signal: AbortSignal.timeout?.(SILENCE_MS) };
      const response = await fetch(`/phone/packets?${this.query}`, options);
      const reply = await response.json();
      if (response.ok) this.#hear(reply);
      else if ([401, 403, 409].includes(response.status) && !this.#closed) this.onRefusal(reply.error);
      return response.ok;
    } catch {
      return false;
    }
  }
}
