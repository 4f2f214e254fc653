// Encodes packets, and buffers them until the laptop has acknowledged them.

const WHILE_RECORDING_MS = 60_000;
const WHILE_WATCHING_MS = 1000;
const MAX_BYTES = 64 << 20;

// Encodes one packet in the format of devices/phone/packets.py.
export function pack(header, payload = new Uint8Array()) {
  const text = new TextEncoder().encode(JSON.stringify(header));
  const bytes = new Uint8Array(8 + text.length + payload.length);
  const view = new DataView(bytes.buffer);
  view.setUint32(0, text.length, true);
  view.setUint32(4, payload.length, true);
  bytes.set(text, 8);
  bytes.set(payload, 8 + text.length);
  return bytes;
}

// A bounded queue of numbered packets. After a gap in the connection, `rewind` makes it send them all again.
export class Outbox {
  #packets = [];
  #bytes = 0;
  #seq = 0;
  #sent = 0;
  #needsKey = false;

  // An encoded frame is never dropped, as the next ones build on it. With no room, new ones are not encoded.
  hasRoom(mayBeRecording) {
    return this.#bytes < MAX_BYTES && this.backlogMs < (mayBeRecording ? WHILE_RECORDING_MS : WHILE_WATCHING_MS);
  }

  // How much longer a recording can be kept, at the rate at which the queue has filled so far.
  get roomMs() {
    const { backlogMs } = this;
    const capacityMs = backlogMs > WHILE_WATCHING_MS ? (backlogMs * MAX_BYTES) / this.#bytes : Infinity;
    return Math.max(0, Math.min(WHILE_RECORDING_MS, capacityMs) - backlogMs);
  }

  get length() {
    return this.#packets.length;
  }

  get unsent() {
    return this.#packets.filter(({ seq }) => seq > this.#sent).length;
  }

  get backlogMs() {
    return this.#packets.length ? performance.now() - this.#packets[0].queued : 0;
  }

  // Drops an old backlog, so that the live picture catches up. Call it only when nothing is being recorded.
  dropIfStale() {
    if (this.backlogMs > 2 * WHILE_WATCHING_MS) [this.#packets, this.#bytes, this.#needsKey] = [[], 0, true];
  }

  add(header, payload) {
    if (header.key) this.#needsKey = false;
    if (header.kind === "video" && this.#needsKey) return;
    const bytes = pack({ ...header, seq: ++this.#seq }, payload);
    this.#packets.push({ seq: this.#seq, bytes, queued: performance.now() });
    this.#bytes += bytes.length;
  }

  // Returns the next unsent packet and as many more as fit, or null. They go as one message, because sending a backlog
  // one by one keeps the page busy for so long that the camera runs out of buffers.
  nextMessage(maxBytes) {
    const parts = [];
    let size = 0;
    for (const { seq, bytes } of this.#packets) {
      if (seq <= this.#sent) continue;
      if (size && size + bytes.length > maxBytes) break;
      parts.push([bytes, size]);
      size += bytes.length;
      this.#sent = seq;
    }
    const message = new Uint8Array(size);
    for (const [bytes, at] of parts) message.set(bytes, at);
    return size ? message : null;
  }

  acknowledge(seq) {
    while (this.#packets[0]?.seq <= seq) this.#bytes -= this.#packets.shift().bytes.length;
  }

  rewind() {
    this.#sent = 0;
  }
}
