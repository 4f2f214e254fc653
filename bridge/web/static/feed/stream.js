// Reads the viewers' stream. It uses no WebSocket, because an iPhone refuses one with a self-signed certificate.

import { Player } from "./player.js";

const SILENT_MS = 5000; // the laptop sends something every second

export class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

// Plays the stream in `video` until it ends or `isWanted()` is false. It throws a Refusal if the laptop says no.
export async function watch(url, video, { isWanted, onAdmitted }) {
  const connection = new AbortController();
  let watchdog;
  const expectMore = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => connection.abort(), SILENT_MS);
  };
  try {
    expectMore();
    const response = await fetch(url, { signal: connection.signal });
    if (!response.ok) throw new Refusal(response.status, (await response.json()).error);
    onAdmitted();
    let player;
    for await (const [kind, bytes] of segments(response.body.getReader(), expectMore)) {
      if (!isWanted()) return;
      if (kind === "moov") player = new Player(video, bytes); // it comes again after a skip, and with a new size
      if (kind === "mdat") player.append(bytes);
    }
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}

// Yields each header, fragment and heartbeat whole, with the kind of its last box.
async function* segments(reader, onData) {
  let data = new Uint8Array();
  let end = 0;
  for (let part; !(part = await reader.read()).done; ) {
    onData();
    const before = data;
    data = new Uint8Array(before.length + part.value.length);
    data.set(before);
    data.set(part.value, before.length);
    while (end + 8 <= data.length) {
      const size = new DataView(data.buffer, data.byteOffset).getUint32(end);
      if (size < 8) throw new Error("The stream is damaged.");
      if (end + size > data.length) break;
      const kind = String.fromCharCode(...data.subarray(end + 4, end + 8));
      end += size;
      if (kind !== "ftyp" && kind !== "moof") {
        yield [kind, data.subarray(0, end)];
        [data, end] = [data.subarray(end), 0];
      }
    }
  }
}
