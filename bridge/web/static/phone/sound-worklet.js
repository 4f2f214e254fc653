// Collects the microphone's samples on the audio thread. Each block is timestamped there, so that a busy page does not make sound seem late.

const BLOCK = 1024;

registerProcessor(
  "listener",
  class extends AudioWorkletProcessor {
    samples = new Float32Array(BLOCK);
    filled = 0;

    process([[channel]]) {
      if (!channel) return true;
      this.samples.set(channel, this.filled);
      this.filled += channel.length;
      if (this.filled === BLOCK) {
        this.port.postMessage({ samples: this.samples, first: currentFrame + channel.length - BLOCK, wallTime: Date.now() });
        this.filled = 0;
      }
      return true;
    }
  },
);
