// Reads a microphone track as chunks of mono 16-bit samples, each with the page time of its first sample.

import { MediaClock } from "./clock.js";
import { canReadTracks, forEachFrame } from "./frames.js";

const CHUNK_MS = 40;
const BUFFERED_BLOCKS = 500; // of 10 ms

// Reads the track directly where the browser can, and otherwise through an audio worklet.
export class SoundReader {
  #context = null;
  #loading = null;
  #nodes = [];
  #flush = () => {};

  // It must be created during a tap, or Safari keeps the audio context suspended.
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

  // Creates a new audio context, which works even where the old one cannot be resumed. Call it during a tap, then `read`.
  restart() {
    if (canReadTracks || !globalThis.AudioWorkletNode) return;
    this.close();
    this.#context = new AudioContext();
    this.#loading = this.#context.audioWorklet.addModule("/static/phone/sound-worklet.js");
  }

  async read(track, onChunk) {
    const { addBlock, flush } = createChunker(onChunk);
    this.flush();
    this.#flush = flush;
    if (canReadTracks) {
      // These carry the microphone's own timestamps, where an audio context adds a delay that varies.
      const clock = new MediaClock(5000);
      const onData = (data) => {
        const samples = new Float32Array(data.numberOfFrames);
        data.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
        addBlock(samples, data.sampleRate, clock.toPage(data.timestamp / 1000, performance.now() - data.duration / 1000));
      };
      forEachFrame(track, BUFFERED_BLOCKS, onData, BUFFERED_BLOCKS);
    } else if (this.#context) {
      const context = this.#context;
      await this.#loading;
      if (context === this.#context && context.state !== "closed") this.#readWithWorklet(track, addBlock);
    }
  }

  // Delivers the last chunk, however short it is.
  flush() {
    this.#flush();
  }

  close() {
    this.#context?.close().catch(() => {}); // the system may have closed it
  }

  #readWithWorklet(track, addBlock) {
    const context = this.#context;
    this.#nodes.forEach((node) => node.disconnect());
    const worklet = new AudioWorkletNode(context, "listener");
    const clock = new MediaClock(100);
    worklet.port.onmessage = ({ data: { samples, first, wallTime } }) => {
      const began = wallTime - Date.now() + performance.now() - (samples.length * 1000) / context.sampleRate;
      addBlock(samples, context.sampleRate, clock.toPage((first * 1000) / context.sampleRate, began));
    };
    this.#nodes = [context.createMediaStreamSource(new MediaStream([track])), worklet];
    this.#nodes[0].connect(worklet).connect(context.destination); // it outputs silence, but runs only if connected
    this.resume();
  }
}

// Joins blocks that follow each other into chunks that are long enough for a packet.
function createChunker(onChunk) {
  let chunk = null;
  const lengthMs = () => (chunk.samples.length * 1000) / chunk.rate;
  const flush = () => {
    if (!chunk) return;
    onChunk({ ...chunk, samples: Int16Array.from(chunk.samples, (level) => Math.max(-1, Math.min(1, level)) * 32767) });
    chunk = null;
  };
  const addBlock = (samples, rate, pageTime) => {
    if (chunk && (rate !== chunk.rate || Math.abs(chunk.pageTime + lengthMs() - pageTime) > 10)) flush();
    chunk ??= { samples: [], rate, pageTime };
    chunk.samples.push(...samples);
    if (lengthMs() >= CHUNK_MS) flush();
  };
  return { addBlock, flush };
}
