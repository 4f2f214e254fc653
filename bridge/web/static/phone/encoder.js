// Compresses frames with the best codec that works here: H.264, then VP8, then JPEG.

import { parseDescription, toAnnexB } from "./annex-b.js";

const KEY_FRAME_EVERY_MS = 1000;
const MAX_QUEUED = 8; // a camera has only a few buffers to lend
const MAX_WITHOUT_OUTPUT = 60; // after this many frames with no output, an encoder has failed
const CODECS = {
  h264: { codec: "avc1.42E028", avc: { format: "annexb" } },
  vp8: { codec: "vp8" },
};

// Chooses a codec, falls back to the next when one fails, and calls `onPacket(header, payload)` for each encoded frame.
// A frame is { source, width, height, rotation, correction, header }. Its source is a VideoFrame or a canvas, which
// `rotation` turns to match the screen, and `correction` then turns upright.
export class Encoder {
  #codecs = globalThis.VideoEncoder ? [...Object.keys(CODECS), "jpeg"] : ["jpeg"];
  #current = null;
  #shape = "";
  #firstMs = Infinity; // the capture time of this page's first frame

  constructor(onPacket) {
    this.onPacket = onPacket;
  }

  // Returns false if the frame had to be dropped.
  encode(frame) {
    this.#firstMs = Math.min(this.#firstMs, frame.header.t_ms);
    const failure = this.#current?.failure;
    // A codec that has worked is tried again: phones take encoders away from a page in the background.
    if (failure && !this.#current.hasWorked) this.#codecs.shift();
    const shape = [frame.width, frame.height, frame.rotation, frame.correction].join();
    if (failure || shape !== this.#shape) {
      this.close();
      const [codec] = this.#codecs;
      this.#current = codec === "jpeg" ? new JpegEncoder(this.onPacket) : new CodecEncoder(codec, frame, this.onPacket);
      this.#shape = shape;
    }
    return this.#current.encode(frame);
  }

  // Handles the laptop's report of a frame that it could not decode, which may be from an earlier page.
  // It returns what to tell the user, if anything.
  onUndecodable({ codec, t_ms: capturedMs }) {
    if (codec !== this.#codecs[0] || capturedMs < this.#firstMs - 1) return null;
    if (this.#codecs.length === 1) return "The laptop cannot decode this phone's video. Try another browser";
    this.#codecs.shift();
    this.close();
    return `The laptop cannot decode this phone's ${codec.toUpperCase()}, so ${this.#codecs[0].toUpperCase()} is sent instead`;
  }

  close() {
    this.#current?.close();
    [this.#current, this.#shape] = [null, ""];
  }
}

// Encodes H.264 or VP8 at one frame size, through WebCodecs.
class CodecEncoder {
  failure = null;
  hasWorked = false;
  #pending = [];
  #framesWithoutOutput = 0;
  #lastKey = -Infinity;
  #color = {};
  #description = null;

  constructor(codec, { width, height, rotation, correction, header }, onPacket) {
    const output = (chunk, metadata) => {
      const space = metadata?.decoderConfig?.colorSpace;
      if (space) this.#color = { matrix: space.matrix ?? "", full_range: Boolean(space.fullRange) };
      const description = codec === "h264" && metadata?.decoderConfig?.description;
      if (description) this.#description = parseDescription(description);
      const key = chunk.type === "key";
      const bytes = new Uint8Array(chunk.byteLength);
      chunk.copyTo(bytes);
      const payload = this.#description ? toAnnexB(bytes, key, this.#description) : bytes;
      [this.hasWorked, this.#framesWithoutOutput] = [true, 0];
      const own = { codec, key, width, height, rotation: (rotation + correction) % 360 };
      onPacket({ ...this.#headerOf(chunk), ...own, ...this.#color }, payload);
    };
    try {
      this.encoder = new VideoEncoder({ output, error: (error) => (this.failure = error) });
      // Older Safari gives nothing unless the bit rate and the frame rate are both set.
      const rates = { framerate: header.fps, bitrate: Math.round(width * height * 5.5) };
      this.encoder.configure({ ...CODECS[codec], width, height, ...rates, latencyMode: "realtime" });
    } catch (error) {
      this.failure = error;
    }
  }

  encode({ source, header }) {
    if (++this.#framesWithoutOutput > MAX_WITHOUT_OUTPUT) this.failure ??= new Error("the encoder gives nothing");
    if (this.failure || this.encoder.encodeQueueSize > MAX_QUEUED) return false;
    const keyFrame = header.t_ms - this.#lastKey >= KEY_FRAME_EVERY_MS;
    if (keyFrame) this.#lastKey = header.t_ms;
    const timestamp = Math.round(header.t_ms * 1000);
    let videoFrame;
    try {
      videoFrame = new VideoFrame(source, { timestamp });
      this.encoder.encode(videoFrame, { keyFrame });
      this.#pending.push({ timestamp, header });
    } catch (error) {
      this.failure = error;
    }
    videoFrame?.close();
    return !this.failure;
  }

  close() {
    if (this.encoder?.state === "configured") this.encoder.close();
  }

  // An encoder may skip a frame, and Safari alters timestamps by a microsecond, so they are never compared exactly.
  #headerOf(chunk) {
    while (this.#pending.length > 1 && Math.abs(this.#pending[0].timestamp - chunk.timestamp) > 10) this.#pending.shift();
    return this.#pending.shift().header;
  }
}

// Encodes each frame as a JPEG, for browsers in which WebCodecs does not work.
class JpegEncoder {
  #canvas = document.createElement("canvas");
  #inOrder = Promise.resolve();
  #pending = 0;

  constructor(onPacket) {
    this.onPacket = onPacket;
  }

  encode({ source, correction, header }) {
    if (this.#pending > MAX_QUEUED) return false;
    // Drawing applies a frame's own rotation.
    const [width, height] = [source.displayWidth ?? source.width, source.displayHeight ?? source.height];
    Object.assign(this.#canvas, { width, height }).getContext("2d").drawImage(source, 0, 0);
    const compressing = new Promise((resolve) => this.#canvas.toBlob(resolve, "image/jpeg", 0.8));
    this.#pending++;
    this.#inOrder = this.#inOrder.then(async () => {
      const bytes = await (await compressing)?.arrayBuffer();
      this.#pending--;
      if (bytes) this.onPacket({ ...header, codec: "jpeg", key: true, width, height, rotation: correction }, new Uint8Array(bytes));
    });
    return true;
  }

  close() {}
}
