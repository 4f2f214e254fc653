// Packets that the laptop has not acknowledged. They are sent again after a gap.

const WHILE_RECORDING_MS = 60_000;
const WHILE_WATCHING_MS = 1000;
const MAX_BYTES = 64 << 20;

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

export class Outbox {
  #packets = [];
  #bytes = 0;
  #seq = 0;
  #sent = 0;

  // An encoded frame is never dropped, as the next ones build on it. With no room, new ones are not encoded.
  hasRoom(isRecording) {
    return this.#bytes < MAX_BYTES && this.backlogMs < (isRecording ? WHILE_RECORDING_MS : WHILE_WATCHING_MS);
  }

  get backlogMs() {
    return this.#packets.length ? performance.now() - this.#packets[0].queued : 0;
  }

  add(header, payload) {
    const bytes = pack({ ...header, seq: ++this.#seq }, payload);
    this.#packets.push({ seq: this.#seq, bytes, queued: performance.now() });
    this.#bytes += bytes.length;
  }

  // The next packets to send: at least one if there is any, and then as many as fit.
  take(maxBytes) {
    const taken = [];
    for (const packet of this.#packets) {
      if (packet.seq <= this.#sent) continue;
      if (taken.length && packet.bytes.length > maxBytes) break;
      maxBytes -= packet.bytes.length;
      taken.push(packet.bytes);
      this.#sent = packet.seq;
    }
    return taken;
  }

  acknowledge(seq) {
    while (this.#packets[0]?.seq <= seq) this.#bytes -= this.#packets.shift().bytes.length;
  }

  rewind() {
    this.#sent = 0;
  }
}
