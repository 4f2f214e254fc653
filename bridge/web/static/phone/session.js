// One stretch of being the camera: it joins the link, the camera and the microphone, and acts on the user's taps.

import { byId, requestJson } from "../dom.js";
import { Camera } from "./camera.js";
import { hideLensControls, showLensControls } from "./lens-controls.js";
import { Link } from "./link.js";
import { isAllowed, Microphone } from "./microphone.js";
import { Orientation } from "./orientation.js";
import { SoundReader } from "./sound.js";
import { Take } from "./take.js";

const NOTICE_MS = 4000;
const END_MESSAGES = {
  refused: "The laptop did not accept this phone.",
  replaced: "Another phone or tab has taken over as the camera.",
};
const CAMERA_PROBLEMS = {
  NotAllowedError: "Allow the camera for this page in the browser's settings, then try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another app is using the camera. Close it, then try again.",
};
const XR_PROBLEMS = {
  NotAllowedError: "was not allowed",
  SecurityError: "was not allowed",
  NotSupportedError: "was refused, or needs Google Play Services for AR",
};

// It calls `onChange` when there is something new to show, and `onEnd` once, with the reason. Create it during a tap.
export class Session {
  orientation = new Orientation();
  soundReader = new SoundReader();
  camera = null; // these two exist once the laptop has accepted this phone
  microphone = null;
  isStarting = false; // Record has been tapped, and the laptop has not answered
  #notice = { text: "", until: 0 };
  #wakeLock = null;
  #hasEnded = false;

  constructor({ onChange, onEnd }) {
    Object.assign(this, { onChange, onEnd });
    this.link = new Link({ onStatus: (status) => this.#onStatus(status), onRefusal: (reason) => this.#onRefusal(reason) });
    this.take = this.link.take = new Take(this.link.clock);
    this.#keepAwake();
  }

  // A message that replaces the advice for a few seconds.
  get notice() {
    return performance.now() < this.#notice.until ? this.#notice.text : null;
  }

  // Stop needs no connection, because the tap is kept until the laptop answers.
  get acceptsTap() {
    const { status, isConnected } = this.link;
    const canStart = isConnected && status.ready && !status.has_stopped && this.camera?.track && !this.isStarting;
    return Boolean(this.take.acceptsTap(performance.now()) && (this.take.recording || canStart));
  }

  // Frames that have not been sent are only in this page's memory. With no connection, the laptop may be recording.
  get holdsFootage() {
    const { outbox, status, isConnected } = this.link;
    return outbox.length > 0 && !status.has_stopped && Boolean(this.take.recording || !isConnected);
  }

  async toggleRecording() {
    if (!this.acceptsTap) return;
    if (this.take.recording) {
      this.soundReader.flush();
      this.take.onStopTap(performance.now());
      this.link.pingNow();
    } else {
      await this.#startRecording();
    }
    this.onChange();
  }

  async openCamera(deviceId) {
    const { camera } = this;
    const hadWorked = camera.track !== null;
    try {
      await camera.open(deviceId);
      if (camera.track && !camera.xr) await showLensControls(camera, (text) => this.#showNotice(text));
    } catch (error) {
      const problem = CAMERA_PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`;
      if (!hadWorked) this.#end(problem);
      else if (!camera.needsTap) this.#showNotice(problem); // it is tried again
    }
  }

  async toggleXr() {
    const { camera } = this;
    if (camera.isOpening) return;
    if (camera.xr) return camera.xr.end({ wasAsked: true });
    const fallBack = (text) => {
      if (this.#hasEnded) return;
      if (text) this.#showNotice(`${text}, so the ordinary camera is used`);
      if (!document.hidden) this.openCamera(); // or else it is opened when the page is back
    };
    this.#notice.until = 0; // it may be about the last try
    hideLensControls();
    try {
      await camera.startXr(document.body, (wasAsked) => fallBack(wasAsked ? "" : "AR tracking has stopped"));
    } catch (error) {
      fallBack(`AR tracking ${XR_PROBLEMS[error.name] ?? `did not start (${error.message})`}`);
    }
    this.onChange();
  }

  // Opens a camera or a microphone that has stopped. Call it twice a second.
  checkDevices() {
    const { camera } = this;
    if (!document.hidden && camera?.needsReopening) this.#reopenCamera();
    if (camera?.track) this.microphone.check(!document.hidden && !camera.isOpening && !camera.needsTap);
  }

  // Call it when the page is shown again.
  resume() {
    this.link.clock.allowForSleep();
    this.#keepAwake(); // the wake lock is lost whenever the page is hidden
  }

  async #startRecording() {
    this.take.onRecordTap(performance.now());
    this.isStarting = true;
    this.onChange();
    try {
      await requestJson("POST", `/phone/record/start?${this.link.query}`);
    } catch (error) {
      this.take.onStartFailure(error.message);
    }
    this.isStarting = false;
  }

  #onStatus(status) {
    if (status.standing in END_MESSAGES) return this.#end(END_MESSAGES[status.standing]);
    this.take.onStatus(status, performance.now());
    if (status.ready && !this.camera) {
      this.microphone = this.link.microphone = new Microphone(this.link, this.soundReader);
      this.camera = new Camera(this.link, byId("local"), this.microphone, this.orientation);
      this.openCamera();
    }
    const fallback = status.undecodable && this.camera?.encoder.onUndecodable(status.undecodable);
    if (fallback) this.#showNotice(fallback);
    this.onChange();
  }

  // A laptop that has accepted this page refuses it only after a restart, with another token or another camera.
  #onRefusal(reason) {
    const loss = this.take.lossText("The laptop restarted.", performance.now());
    this.#end(loss ? `${loss} ${reason}` : reason);
  }

  async #reopenCamera() {
    const { camera } = this;
    if (camera.xr) return camera.xr.end(); // it gives no pictures
    // The browser must not ask a user who has refused again and again.
    const mayOpen = !camera.needsTap || (await isAllowed("camera"));
    if (mayOpen && !this.#hasEnded && camera.needsReopening) this.openCamera();
  }

  async #keepAwake() {
    this.#wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
    if (this.#hasEnded) this.#wakeLock?.release();
  }

  #showNotice(text) {
    this.#notice = { text, until: performance.now() + NOTICE_MS };
    this.onChange();
  }

  #end(reason) {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.link.announceLeaving();
    for (const part of [this.link, this.camera, this.microphone, this.soundReader, this.orientation]) part?.close();
    this.#wakeLock?.release();
    this.onEnd(reason);
  }
}
