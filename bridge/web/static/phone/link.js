// Connects the phone to the laptop: by a WebSocket, or by POSTs where that is refused. It reconnects by itself.

import { sleep } from "../dom.js";
import { LaptopClock } from "./clock.js";
import { Outbox, pack } from "./outbox.js";
import { readSetting, storeSetting } from "./storage.js";

const PING_EVERY_MS = 250;
const TIMEOUT_MS = 4000;
const SILENT_AFTER_MS = 1500;
const MAX_IN_FLIGHT = 256 << 10;

const randomId = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16)).join("");

let secret;

// Returns what names this phone in each request. The secret is stored, so that the laptop knows it after a reload.
export function phoneQuery(more = {}) {
  secret ??= readSetting("phone") ?? storeSetting("phone", randomId());
  return new URLSearchParams({ token: new URLSearchParams(location.search).get("token") ?? "", phone: secret, ...more });
}

// Sends packets and pings to the laptop. It calls `onStatus` with each ping's reply, and `onRefusal` if access is denied.
export class Link {
  clock = new LaptopClock();
  outbox = new Outbox();
  status = {}; // the reply to the latest ping
  dropped = 0; // frames that the encoder had no time for
  overflowed = 0; // frames that the outbox had no room for
  microphone = null;
  take = null;
  query = phoneQuery({ session: randomId() });
  pingNow = () => {}; // for news that should not wait for the next ping
  #openedAt = performance.now();
  #returnedAt = -Infinity; // when the last gap in the connection ended
  #lastReplyAt = -Infinity;
  #statusAt = -Infinity;
  #closed = false;
  #flush = () => {};

  constructor({ onStatus, onRefusal }) {
    Object.assign(this, { onStatus, onRefusal });
    this.#run();
  }

  get isConnected() {
    return performance.now() - this.#lastReplyAt < SILENT_AFTER_MS;
  }

  get isConnecting() {
    return !this.status.standing && performance.now() - this.#openedAt < 2 * TIMEOUT_MS;
  }

  // Whether the oldest packet that waits is from a gap in the connection.
  get isCatchingUp() {
    return this.outbox.backlogMs > performance.now() - this.#returnedAt;
  }

  get hasRoom() {
    // With no fresh status, someone may have pressed Record on the laptop.
    return this.outbox.hasRoom(Boolean(this.status.recording) || performance.now() - this.#statusAt > 3 * PING_EVERY_MS);
  }

  send(header, payload) {
    this.outbox.add(header, payload);
    this.#flush();
  }

  close() {
    this.#closed = true;
  }

  // Tells the laptop that nothing more will come, so that Stop need not wait for this page, and an unused camera is free again.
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

  // Builds a ping. `packets` is the number that will arrive after it: on a socket only the unsent ones, but by POST
  // any that are not acknowledged, because one POST can overtake another.
  #ping(packets = this.outbox.length, more = {}) {
    const { dropped, overflowed, microphone } = this;
    const queued = packets + (microphone?.isBehind ? 1 : 0);
    const state = { dropped, overflowed, queued, microphone: microphone?.state, stop: this.take?.stop };
    return pack({ kind: "ping", sent_ms: performance.now(), ...state, ...more });
  }

  #onReply(reply) {
    if (this.#closed) return;
    if (!this.isConnected) this.#returnedAt = performance.now();
    this.#lastReplyAt = performance.now();
    if (reply.ack) this.outbox.acknowledge(reply.ack);
    if (reply.ping === null || reply.ping < this.status.ping) return; // one POST can overtake another
    this.clock.addPing(reply.ping, reply.now_ms, this.#lastReplyAt);
    [this.status, this.#statusAt] = [reply, this.#lastReplyAt];
    // A slow reply may be older than the recording.
    if (!reply.recording && this.#lastReplyAt - reply.ping < 1000) this.outbox.dropIfStale();
    this.onStatus(reply);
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
        this.#flush = this.pingNow = () => {};
        socket.close();
        resolve(answered);
      };
      const tick = () => (this.#closed || ++silentTicks * PING_EVERY_MS > TIMEOUT_MS ? end() : ping());
      const timer = setInterval(tick, PING_EVERY_MS);
      socket.onclose = end;
      socket.onopen = () => {
        this.outbox.rewind();
        ping();
        this.pingNow = ping;
        this.#flush = () => {
          const packets = socket.bufferedAmount < MAX_IN_FLIGHT && this.outbox.nextMessage(MAX_IN_FLIGHT);
          if (packets) socket.send(packets);
        };
      };
      socket.onmessage = ({ data }) => {
        [answered, silentTicks] = [true, 0];
        this.#onReply(JSON.parse(data));
        this.#flush();
      };
    }).catch(() => false);
  }

  async #usePosts() {
    let works = true;
    // Pings are sent apart, because a ping that waits behind a large frame would spoil the clock's estimate.
    const pinging = (async () => {
      while (works && !this.#closed) {
        await sleep(PING_EVERY_MS);
        if (!(await this.#post(this.#ping()))) works = false;
      }
    })();
    while (works && !this.#closed) {
      // The laptop must know of a Stop before it gets the frames that were filmed after it.
      if (this.take?.stop && !(await this.#post(this.#ping()))) break;
      this.outbox.rewind();
      const packets = this.outbox.nextMessage(MAX_IN_FLIGHT);
      if (packets && !(await this.#post(packets))) works = false;
      await sleep(10);
    }
    works = false;
    await pinging;
  }

  async #post(packets) {
    try {
      const options = { method: "POST", body: packets, signal: AbortSignal.timeout?.(TIMEOUT_MS) };
      const response = await fetch(`/phone/packets?${this.query}`, options);
      const reply = await response.json();
      if (response.ok) this.#onReply(reply);
      else if ([401, 403, 409].includes(response.status) && !this.#closed) this.onRefusal(reply.error);
      return response.ok;
    } catch {
      return false;
    }
  }
}
