// The phone's camera: opens it, keeps it open, and sends its pictures.

import { Encoder } from "./encoder.js";
import { RAW_SOUND } from "./microphone.js";
import { canReadTracks, readPictures } from "./pictures.js";

const USUAL_SIZE = [1280, 720];
const MAX_SIDE = 1920;
const STALL_MS = 3000;

export class Camera {
  track = null;
  #stream = null;
  #frames = 0;
  #lastPicture = 0;
  #isOpening = false;
  #isClosed = false;
  #opening = Promise.resolve();
  #deviceId;

  constructor(link, video, microphone) {
    Object.assign(this, { link, video, microphone });
    this.encoder = new Encoder((header, payload) => link.send(header, payload));
    video.classList.toggle("spare", canReadTracks);
  }

  get isOpening() {
    return this.#isOpening;
  }

  // A screen lock, a call or another app ends the track, and does not always say so.
  get needsReopening() {
    if (this.#isOpening || !this.track) return false;
    return this.track.readyState === "ended" || performance.now() - this.#lastPicture > STALL_MS;
  }

  // One at a time, or two cameras could end up streaming.
  open(deviceId) {
    const open = () => this.#open(deviceId ?? this.#deviceId);
    return (this.#opening = this.#opening.then(open, open));
  }

  async #open(deviceId) {
    this.#isOpening = true;
    try {
      this.track?.stop(); // many phones cannot open two cameras at once
      this.#stream = await this.#request(deviceId);
    } finally {
      this.#isOpening = false;
      this.#lastPicture = performance.now();
    }
    if (this.#isClosed) return this.#stream.getTracks().forEach((track) => track.stop());
    [this.track] = this.#stream.getVideoTracks();
    this.#deviceId = this.track.getSettings().deviceId;
    this.video.srcObject = this.#stream;
    this.video.play().catch(() => {}); // it is interrupted if the lens is changed at once
    const { frameRate, zoom } = this.track.getSettings();
    const identity = { lens: `${this.track.label.slice(-150)}${zoom ? ` ×${zoom}` : ""}`, fps: frameRate || 30 };
    readPictures(this.track, this.video, (picture) => this.#sendPicture(picture, identity));
    const [sound] = this.#stream.getAudioTracks();
    if (sound) await this.microphone.use(sound);
  }

  close() {
    this.#isClosed = true;
    this.track?.stop();
    this.encoder.close();
  }

  async #request(deviceId) {
    const size = this.link.news.size ?? USUAL_SIZE; // the lens file's, if there is one
    const scale = Math.min(1, MAX_SIDE / Math.max(...size));
    const video = {
      ...(deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "environment" }),
      width: Math.round(Math.max(...size) * scale),
      height: Math.round(Math.min(...size) * scale),
      frameRate: 30,
    };
    try {
      return await navigator.mediaDevices.getUserMedia({ video, audio: RAW_SOUND }); // so the browser asks only once
    } catch (error) {
      const stream = await navigator.mediaDevices.getUserMedia({ video }); // a silent take is better than none
      this.microphone.fail(error);
      return stream;
    }
  }

  #sendPicture(picture, identity) {
    this.#lastPicture = performance.now();
    if (this.#isClosed) return;
    const header = { kind: "video", frame: ++this.#frames, t_ms: this.link.clock.toLaptop(picture.pageTime), ...identity };
    if (!this.link.hasRoom) this.link.overflowed++;
    else if (!this.encoder.encode({ ...picture, header })) this.link.dropped++;
  }
}
