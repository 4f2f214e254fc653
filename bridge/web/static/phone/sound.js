// Reads a microphone track as mono 16-bit pieces, each with the page time of its first sample.

import { MediaClock } from "./clock.js";
import { canReadTracks, eachFrameOf } from "./pictures.js";

const PIECE_MS = 40;
const BUFFERED_BLOCKS = 500; // of 10 ms

export class SoundReader {
  #context = null;
  #loading = null;
  #nodes = [];
  #flush = () => {};

  // Must be made in a tap, or Safari keeps the audio context suspended.
  constructor() {
    this.restart();
  }

  // On an iPhone, a call, an alarm or Siri stops the audio context, and it may stay stopped afterwards.
  get isInterrupted() {
    return this.#context !== null && this.#context.state !== "running";
  }

  resume() {
    if (this.isInterrupted) this.#context.resume().catch(() => {}); // the browser may insist on a tap
  }

  // Call it in a tap, and then `read` again. A new context works even where the old one cannot be resumed.
  restart() {
    if (canReadTracks || !globalThis.AudioWorkletNode) return;
    this.close();
    this.#context = new AudioContext();
    this.#loading = this.#context.audioWorklet.addModule("/static/phone/sound-worklet.js");
  }

  async read(track, use) {
    const { gather, flush } = gatherer(use);
    this.flush();
    this.#flush = flush;
    if (canReadTracks) {
      // These carry the microphone's own timestamps, where an audio context adds a delay that varies.
      const clock = new MediaClock(5000);
      const onData = (data) => {
        const samples = new Float32Array(data.numberOfFrames);
        data.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
        gather(samples, data.sampleRate, clock.toPage(data.timestamp / 1000, performance.now() - data.duration / 1000));
      };
      eachFrameOf(track, BUFFERED_BLOCKS, onData, BUFFERED_BLOCKS);
    } else if (this.#context) {
      const context = this.#context;
      await this.#loading;
      if (context === this.#context && context.state !== "closed") this.#listen(track, gather);
    }
  }

  // Hands over the last piece, however short it is.
  flush() {
    this.#flush();
  }

  close() {
    this.#context?.close().catch(() => {}); // the system may have closed it
  }

  #listen(track, gather) {
    const context = this.#context;
    this.#nodes.forEach((node) => node.disconnect());
    const worklet = new AudioWorkletNode(context, "listener");
    const clock = new MediaClock(100);
    worklet.port.onmessage = ({ data: { samples, first, heardAt } }) => {
      const began = heardAt - Date.now() + performance.now() - (samples.length * 1000) / context.sampleRate;
      gather(samples, context.sampleRate, clock.toPage((first * 1000) / context.sampleRate, began));
    };
    this.#nodes = [context.createMediaStreamSource(new MediaStream([track])), worklet];
    this.#nodes[0].connect(worklet).connect(context.destination); // it outputs silence, but runs only if connected
    this.resume();
  }
}

// Joins blocks that follow each other into pieces worth a packet.
function gatherer(use) {
  let piece = null;
  const lengthMs = () => (piece.samples.length * 1000) / piece.rate;
  const flush = () => {
    if (!piece) return;
    use({ ...piece, samples: Int16Array.from(piece.samples, (level) => Math.max(-1, Math.min(1, level)) * 32767) });
    piece = null;
  };
  const gather = (samples, rate, pageTime) => {
    if (piece && (rate !== piece.rate || Math.abs(piece.pageTime + lengthMs() - pageTime) > 10)) flush();
    piece ??= { samples: [], rate, pageTime };
    piece.samples.push(...samples);
    if (lengthMs() >= PIECE_MS) flush();
  };
  return { gather, flush };
}
