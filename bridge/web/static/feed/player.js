// Plays a live fragmented MP4 in a <video>, close behind its newest picture.

const Source = window.MediaSource ?? window.ManagedMediaSource; // an iPhone has only the second
export const canPlay = Boolean(Source?.isTypeSupported('video/mp4; codecs="avc1.42c01f, mp4a.40.2"'));

// These are seconds of video that wait to be played. Above the second it plays faster, and above the third it jumps.
const TARGET_S = 0.25;
const HURRY_S = 0.5;
const JUMP_S = 1.2;
const HURRY_RATE = 1.1;
const KEPT_S = 5;
const MAX_QUEUED = 100;

export class Player {
  #video;
  #buffer = null;
  #queue = [];

  // `header` is the stream's `ftyp` and `moov` boxes. The player takes the element over from any earlier one.
  constructor(video, header) {
    this.#video = video;
    this.#queue.push(header);
    const source = new Source();
    const open = () => {
      this.#buffer = source.addSourceBuffer(`video/mp4; codecs="${videoCodec(header)}, mp4a.40.2"`);
      this.#buffer.onupdateend = () => source.readyState === "open" && this.#pump();
      this.#pump();
    };
    source.addEventListener("sourceopen", open, { once: true });
    URL.revokeObjectURL(video.src);
    video.disableRemotePlayback = true; // or else an iPhone never opens the source
    video.src = URL.createObjectURL(source);
  }

  // Throws if the browser has given the stream up, or does not keep up with it.
  append(fragment) {
    if (this.#video.error || this.#queue.length > MAX_QUEUED) throw new Error("The player has stopped.");
    this.#queue.push(fragment);
    this.#pump();
  }

  #pump() {
    if (!this.#buffer || this.#buffer.updating || this.#video.error) return;
    const { buffered, currentTime } = this.#video;
    if (buffered.length && buffered.start(0) < currentTime - 2 * KEPT_S) this.#buffer.remove(0, currentTime - KEPT_S);
    else if (this.#queue.length) this.#buffer.appendBuffer(this.#queue.shift());
    else if (buffered.length) this.#keepUp(buffered.start(buffered.length - 1), buffered.end(buffered.length - 1));
  }

  #keepUp(start, end) {
    const video = this.#video;
    const waiting = end - video.currentTime;
    if (video.currentTime < start || waiting > (video.seeking ? KEPT_S : JUMP_S)) {
      video.currentTime = Math.max(start, end - TARGET_S);
    } else if (waiting > HURRY_S) video.playbackRate = HURRY_RATE;
    else if (waiting < TARGET_S) video.playbackRate = 1;
    if (video.paused) {
      video.play().catch((error) => {
        if (error.name === "NotAllowedError") video.dispatchEvent(new Event("blocked"));
      });
    }
  }
}

// The three bytes after the version in the `avcC` box are the profile, its constraints and the level.
function videoCodec(header) {
  const at = String.fromCharCode(...header).indexOf("avcC") + 5;
  return `avc1.${[...header.subarray(at, at + 3)].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
