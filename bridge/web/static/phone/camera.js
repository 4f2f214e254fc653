// The phone's camera: opens the right lens, keeps it open, and sends its pictures.

import { Encoder } from "./encoder.js";
import { mainLensCandidates } from "./lens-choice.js";
import { Meter } from "./meter.js";
import { RAW_SOUND } from "./microphone.js";
import { canReadTracks, readPictures } from "./pictures.js";
import { recall, remember } from "./storage.js";

const USUAL_SIZE = [1280, 720];
const MAX_SIDE = 1920;
const STALL_MS = 3000;
const SLOW_FPS = 22;

export async function listCameras() {
  return (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
}

export class Camera {
  track = null;
  meter = new Meter();
  needsTap = false; // the browser has taken its permission back, and gives it again only in a tap
  #frames = 0;
  #lastPicture = 0;
  #isOpening = false;
  #isClosed = false;
  #opening = Promise.resolve();
  #deviceId;

  constructor(link, video, microphone, orientation) {
    Object.assign(this, { link, video, microphone, orientation });
    this.encoder = new Encoder((header, payload) => link.send(header, payload));
    video.classList.toggle("spare", canReadTracks);
  }

  get isOpening() {
    return this.#isOpening;
  }

  // In dim light, Chrome lets the exposure grow longer than a thirtieth of a second. No constraint prevents that.
  get isSlow() {
    return (this.meter.fps ?? Infinity) < SLOW_FPS;
  }

  // A screen lock, a call or another app ends the track, and does not always say so.
  get needsReopening() {
    if (this.#isOpening || !this.track) return false;
    return this.track.readyState === "ended" || performance.now() - this.#lastPicture > STALL_MS;
  }

  // One at a time, or two cameras could end up streaming. `pickedId` is the user's choice, which is remembered.
  open(pickedId) {
    const open = () => this.#open(pickedId);
    return (this.#opening = this.#opening.then(open, open));
  }

  async #open(pickedId) {
    const deviceId = pickedId ?? this.#deviceId;
    let stream;
    this.#isOpening = true;
    try {
      this.track?.stop(); // many phones cannot open two cameras at once
      stream = await (this.track ? this.#request(deviceId) : this.#requestFirstLens());
      this.needsTap = false;
    } catch (error) {
      this.needsTap = error.name === "NotAllowedError";
      throw error;
    } finally {
      this.#isOpening = false;
      this.#lastPicture = performance.now();
    }
    if (this.#isClosed) return stop(stream);
    [this.track] = stream.getVideoTracks();
    this.video.srcObject = stream;
    this.video.play().catch(() => {}); // it is interrupted if the lens is changed at once
    const { frameRate, zoom, facingMode, deviceId: openedId } = this.track.getSettings();
    this.#deviceId = openedId;
    if (pickedId) remember("lens", this.track.label); // not its id, which Safari changes between visits
    const identity = { lens: `${this.track.label.slice(-150)}${zoom ? ` ×${zoom}` : ""}`, fps: frameRate || 30 };
    readPictures(this.track, this.video, (picture) => this.#sendPicture(picture, identity, facingMode));
    const [sound] = stream.getAudioTracks();
    if (sound) await this.microphone.use(sound);
  }

  close() {
    this.#isClosed = true;
    this.track?.stop();
    this.encoder.close();
  }

  // A browser shows the labels only once a camera is open. Nothing is sent from that one, because the laptop takes
  // its lens file to be for the first lens that it sees.
  async #requestFirstLens() {
    const given = await this.#request();
    const [track] = given.getVideoTracks();
    const cameras = await listCameras();
    const picked = cameras.find((camera) => camera.label === recall("lens"));
    const candidates = picked ? [picked] : mainLensCandidates(cameras, track.label, track.getSettings().facingMode);
    if (!candidates.length || picked?.label === track.label) return given;
    stop(given);
    for (const { deviceId } of candidates) {
      const stream = await this.#request(deviceId).catch(() => null);
      if (stream && (picked || stream.getVideoTracks()[0].getSettings().facingMode !== "user")) return stream;
      if (stream) stop(stream);
    }
    return this.#request();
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

  #sendPicture(picture, identity, facingMode) {
    this.#lastPicture = performance.now();
    if (this.#isClosed) return;
    this.meter.add(picture);
    const header = { kind: "video", frame: ++this.#frames, t_ms: this.link.clock.toLaptop(picture.pageTime), ...identity };
    const correction = this.orientation.correctionFor(facingMode);
    if (!this.link.hasRoom) this.link.overflowed++;
    else if (!this.encoder.encode({ ...picture, correction, header })) this.link.dropped++;
  }
}

function stop(stream) {
  stream.getTracks().forEach((track) => track.stop());
}
