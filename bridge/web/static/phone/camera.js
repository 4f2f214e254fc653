// Opens the phone's camera with the right lens, keeps it open, and sends its frames to the laptop.

import { sleep } from "../dom.js";
import { Encoder } from "./encoder.js";
import { mainLensCandidates } from "./lens-choice.js";
import { FrameMeter } from "./meter.js";
import { RAW_SOUND } from "./microphone.js";
import { MotionSensors } from "./motion.js";
import { canReadTracks, readFrames } from "./frames.js";
import { readSetting, storeSetting } from "./storage.js";
import { XrCamera } from "./xr.js";

const USUAL_SIZE = [1280, 720];
const MAX_SIDE = 1920;
const STALL_MS = 3000;
const NEXT_FRAME_MS = 200;
const XR_START_MS = 3000; // the extra time that ARCore gets for its first picture
const XR_LENS = { lens: "WebXR camera", fps: 30 };
const SLOW_FPS = 22;

export async function listCameras() {
  return (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
}

// The open camera. It timestamps each frame, and passes it through the encoder to the link.
export class Camera {
  track = null;
  xr = null; // the XrCamera, while WebXR has the camera and `track` is stopped
  meter = new FrameMeter();
  needsTap = false; // the browser has taken its permission back, and asks again only during a tap
  #motion = new MotionSensors();
  #frames = 0;
  #lastFrameAt = 0;
  #isOpening = false;
  #isClosed = false;
  #opening = Promise.resolve();
  #deviceId;
  #afterFrame = () => {};

  constructor(link, video, microphone, orientation) {
    Object.assign(this, { link, video, microphone, orientation });
    // The readings are added after the encoder, so that those of a frame that it drops go with the next one.
    this.encoder = new Encoder(({ capture, ...header }, payload) => link.send({ ...header, motion: this.#motion.drainFor(capture) }, payload));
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
    return (!this.xr && this.track.readyState === "ended") || performance.now() - this.#lastFrameAt > STALL_MS;
  }

  // Opens a lens. Calls are queued, or two cameras could end up streaming. `pickedId` is the user's choice, which is stored.
  open(pickedId) {
    const open = () => this.#open(pickedId);
    return (this.#opening = this.#opening.then(open, open));
  }

  // Hands the camera to WebXR. Call it during a tap. After `onEnd`, or if it throws, a lens must be opened again.
  async startXr(overlay, onEnd) {
    const xr = (this.xr = new XrCamera({
      onFrame: (frame) => this.#onFrame(frame, { ...XR_LENS, xr: frame.xr }, "environment"),
      onEnd: (wasAsked) => {
        this.xr = null;
        onEnd(wasAsked);
      },
    }));
    this.#isOpening = true;
    try {
      await this.#stopTrack(); // ARCore cannot share the camera
      await xr.start(overlay);
    } catch (error) {
      this.xr = null;
      throw error;
    } finally {
      this.#isOpening = false;
      this.#lastFrameAt = performance.now() + XR_START_MS;
    }
  }

  async #open(pickedId) {
    const deviceId = pickedId ?? this.#deviceId;
    let stream;
    this.#isOpening = true;
    try {
      await this.#stopTrack(); // many phones cannot open two cameras at once
      stream = await (this.track ? this.#request(deviceId) : this.#requestFirstLens());
      this.needsTap = false;
    } catch (error) {
      this.needsTap = error.name === "NotAllowedError";
      throw error;
    } finally {
      this.#isOpening = false;
      this.#lastFrameAt = performance.now();
    }
    if (this.#isClosed) return stop(stream);
    [this.track] = stream.getVideoTracks();
    this.video.srcObject = stream;
    this.video.play().catch(() => {}); // it is interrupted if the lens is changed at once
    const { frameRate, zoom, facingMode, deviceId: openedId } = this.track.getSettings();
    this.#deviceId = openedId;
    if (pickedId) storeSetting("lens", this.track.label); // not its id, which Safari changes between visits
    const lensInfo = { lens: `${this.track.label.slice(-150)}${zoom ? ` ×${zoom}` : ""}`, fps: frameRate || 30 };
    readFrames(this.track, this.video, (frame) => this.#onFrame(frame, lensInfo, facingMode));
    const [sound] = stream.getAudioTracks();
    if (sound) await this.microphone.setTrack(sound);
  }

  close() {
    this.#isClosed = true;
    this.track?.stop();
    this.xr?.end();
    this.#motion.close();
    this.encoder.close();
  }

  // Stops the track just after a frame. If Chrome is delivering one at that moment, it keeps it until the next garbage
  // collection. After a few such frames, it gives none from this camera, even on a new track.
  async #stopTrack() {
    if (canReadTracks && this.track?.readyState === "live") {
      await Promise.race([new Promise((resolve) => (this.#afterFrame = resolve)), sleep(NEXT_FRAME_MS)]);
    }
    this.track?.stop();
  }

  // Opens the stored lens, or else the main one. A browser shows the labels only once some camera is open. Nothing is
  // sent from that camera, because the laptop applies its lens file to the first lens that it sees.
  async #requestFirstLens() {
    const defaultStream = await this.#request();
    const [track] = defaultStream.getVideoTracks();
    const cameras = await listCameras();
    const picked = cameras.find((camera) => camera.label === readSetting("lens"));
    const candidates = picked ? [picked] : mainLensCandidates(cameras, track.label, track.getSettings().facingMode);
    if (!candidates.length || picked?.label === track.label) return defaultStream;
    stop(defaultStream);
    for (const { deviceId } of candidates) {
      const stream = await this.#request(deviceId).catch(() => null);
      if (stream && (picked || stream.getVideoTracks()[0].getSettings().facingMode !== "user")) return stream;
      if (stream) stop(stream);
    }
    return this.#request();
  }

  async #request(deviceId) {
    const size = this.link.status.size ?? USUAL_SIZE; // the lens file's, if there is one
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
      this.microphone.onError(error);
      return stream;
    }
  }

  #onFrame(frame, lensInfo, facingMode) {
    this.#lastFrameAt = performance.now();
    this.#afterFrame();
    if (this.#isClosed) return;
    this.meter.add(frame);
    const capture = { pageTime: frame.pageTime, angle: this.orientation.angle, facingMode };
    const header = { kind: "video", frame: ++this.#frames, t_ms: this.link.clock.toLaptop(frame.pageTime), ...lensInfo, capture };
    const correction = this.orientation.correctionFor(facingMode);
    if (!this.link.hasRoom) this.link.overflowed++;
    else if (!this.encoder.encode({ ...frame, correction, header })) this.link.dropped++;
  }
}

function stop(stream) {
  stream.getTracks().forEach((track) => track.stop());
}
