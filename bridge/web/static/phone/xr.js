// Runs a WebXR session as the camera. Each of its frames comes with the phone's own pose and lens.

import { DeliveryClock, MediaClock } from "./clock.js";
import { intrinsicsFor, layoutFor, XrPicture } from "./xr-picture.js";

const MAX_LATENESS_MS = 5000;

const newWorld = () => crypto.getRandomValues(new Uint32Array(1))[0]; // random, so that it also differs after a reload

export async function isXrSupported() {
  if (!globalThis.XRWebGLBinding?.prototype.getCameraImage) return false;
  return Boolean(await navigator.xr?.isSessionSupported("immersive-ar").catch(() => false));
}

// One session. It calls `onFrame` as `readFrames` does, with `xr` for the header, and `onEnd` however the session ends.
export class XrCamera {
  hasEnded = false;
  #session = null;
  #picture = null;
  #world = newWorld();
  #count = 0;
  #clock = new MediaClock(MAX_LATENESS_MS);
  #deliveries = new DeliveryClock(); // a frame's time is when ARCore delivered it, so it jitters

  constructor({ onFrame, onEnd }) {
    Object.assign(this, { onFrame, onEnd });
  }

  // Call it during a tap, with no other camera open. If it throws, `onEnd` is not called.
  async start(overlay) {
    try {
      const options = { requiredFeatures: ["camera-access"], optionalFeatures: ["dom-overlay"], domOverlay: { root: overlay } };
      const session = (this.#session = await navigator.xr.requestSession("immersive-ar", options));
      const { gl } = (this.#picture = new XrPicture());
      const layer = new XRWebGLLayer(session, gl, { antialias: false, depth: false });
      session.updateRenderState({ baseLayer: layer });
      const binding = new XRWebGLBinding(session, gl);
      const [viewer, local] = await Promise.all(["viewer", "local"].map((type) => session.requestReferenceSpace(type)));
      if (this.hasEnded) throw new Error("it was stopped");
      local.addEventListener("reset", () => (this.#world = newWorld()));
      session.addEventListener("end", () => this.end());
      const onXrFrame = (time, frame) => {
        if (this.hasEnded) return;
        session.requestAnimationFrame(onXrFrame);
        this.#read(time, frame, { binding, viewer, local });
        this.#picture.clearLayer(layer);
      };
      session.requestAnimationFrame(onXrFrame);
    } catch (error) {
      await this.#release();
      throw error;
    }
  }

  // `wasAsked` is passed to `onEnd`, and says that the user ended the session.
  async end({ wasAsked = false } = {}) {
    if (this.hasEnded) return;
    await this.#release(); // until then, ARCore holds the camera
    this.onEnd(wasAsked);
  }

  async #release() {
    this.hasEnded = true;
    await this.#session?.end().catch(() => {}); // it may have ended by itself
    this.#picture?.close();
  }

  #read(time, frame, { binding, viewer, local }) {
    // While the phone does not know its place, only the `viewer` space has a view, and so a picture.
    const view = frame.getViewerPose(viewer)?.views[0];
    const texture = view?.camera && binding.getCameraImage(view.camera);
    if (!texture) return;
    const layout = layoutFor(view.camera);
    this.#picture.copy(texture, layout);
    const xr = { world: this.#world, pose: numbersOf(frame.getViewerPose(local)), lens: intrinsicsFor(view.projectionMatrix, layout) };
    const pageTime = this.#deliveries.toPage(++this.#count, this.#clock.toPage(time, performance.now()));
    this.onFrame({ source: this.#picture.canvas, width: layout.width, height: layout.height, rotation: 0, pageTime, xr });
  }
}

// WebXR's axes are ours. An emulated position is only a guess.
function numbersOf(pose) {
  if (!pose?.views[0] || pose.emulatedPosition) return null;
  const { position: p, orientation: q } = pose.views[0].transform;
  return [p.x, p.y, p.z, q.x, q.y, q.z, q.w];
}
