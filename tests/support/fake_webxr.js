// A stand-in for Chrome's WebXR on Android, with its awkward habits. It plays a clip whose poses are known.
//
// `clip` is { width, height, projection, idle, frames }, and each frame is { jpeg, pose }. The first `idle` frames play
// to and fro until `fakeXr.play()`. The rest then play once, and the session ends by itself.
// `fakeXr.fault` is "refused" or "no camera", or else unset. `fakeXr.complaints` lists what the page did wrong.

function installFakeXr(clip) {
  const PERIOD_MS = 1000 / 30;
  const NO_POSE_AT_FIRST_MS = 300;
  const fake = (window.fakeXr = { complaints: [], tracks: [], session: null, playedAt: null });
  const complain = (text) => fake.complaints.includes(text) || fake.complaints.push(text);
  const refusal = (name) => new DOMException("", name);
  fake.play = () => (fake.isPlayWanted = true);

  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    if (wanted.video && fake.session) throw refusal("NotReadableError"); // ARCore owns the camera
    const stream = await getUserMedia(wanted);
    fake.tracks.push(...stream.getVideoTracks());
    return stream;
  };

  // The texture's first row is the picture's bottom one.
  const blobOf = (text) => new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  const pictures = Promise.all(clip.frames.map(({ jpeg }) => createImageBitmap(blobOf(jpeg), { imageOrientation: "flipY" })));

  function viewerPose(session, [x, y, z, qx, qy, qz, qw]) {
    const transform = { position: new DOMPointReadOnly(x, y, z), orientation: new DOMPointReadOnly(qx, qy, qz, qw) };
    const camera = fake.fault === "no camera" ? null : { width: clip.width, height: clip.height, session };
    return { transform, emulatedPosition: false, views: [{ transform, camera, projectionMatrix: Float32Array.from(clip.projection) }] };
  }

  class Session extends EventTarget {
    callbacks = [];
    textures = [];
    picture = null; // only during a callback
    #startedAt = performance.now();
    #tick = -1;

    constructor(pictures) {
      super();
      this.pictures = pictures;
      this.timer = setInterval(() => this.#step(), 5);
    }

    updateRenderState({ baseLayer }) {
      this.layer = baseLayer;
    }

    async requestReferenceSpace(type) {
      if (!["viewer", "local"].includes(type)) throw refusal("NotSupportedError");
      return Object.assign(new EventTarget(), { type }); // it never signals a reset
    }

    requestAnimationFrame(callback) {
      this.callbacks.push(callback);
    }

    async end() {
      if (fake.session !== this) throw refusal("InvalidStateError");
      clearInterval(this.timer);
      fake.session = null;
      this.dispatchEvent(new Event("end"));
    }

    // A slow page skips frames.
    #step() {
      const tick = Math.floor((performance.now() - this.#startedAt) / PERIOD_MS);
      if (tick === this.#tick || !this.layer) return;
      this.#tick = tick;
      const swing = 2 * (clip.idle - 1);
      if (fake.isPlayWanted) fake.playedAt ??= Math.ceil(tick / swing) * swing;
      const isPlaying = fake.playedAt !== null && tick >= fake.playedAt;
      const index = isPlaying ? tick - fake.playedAt : Math.min(tick % swing, swing - (tick % swing));
      if (index >= clip.frames.length) return this.end();
      const pose = tick * PERIOD_MS < NO_POSE_AT_FIRST_MS ? null : clip.frames[index].pose;
      const getViewerPose = ({ type }) => (type === "viewer" ? viewerPose(this, [0, 0, 0, 0, 0, 0, 1]) : pose && viewerPose(this, pose));
      const time = this.#startedAt + tick * PERIOD_MS - 10 * ((tick * 0.618) % 1);
      const { gl, framebuffer } = this.layer;
      this.picture = this.pictures[index];
      const callbacks = this.callbacks.splice(0);
      for (const callback of callbacks) callback(time, { session: this, getViewerPose });
      if (callbacks.length && gl.getParameter(gl.FRAMEBUFFER_BINDING) !== framebuffer) complain("nothing was drawn to the layer");
      for (const texture of this.textures.splice(0)) gl.deleteTexture(texture);
      this.picture = null;
    }
  }

  window.XRWebGLLayer = class {
    constructor(session, gl) {
      if (!gl.getContextAttributes().xrCompatible && !gl.isXrCompatible) throw refusal("InvalidStateError");
      Object.assign(this, { gl, framebuffer: gl.createFramebuffer() });
      const color = gl.createRenderbuffer();
      gl.bindRenderbuffer(gl.RENDERBUFFER, color);
      gl.renderbufferStorage(gl.RENDERBUFFER, gl.RGBA4, 16, 16);
      gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffer);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.RENDERBUFFER, color);
      gl.readPixels = () => complain("readPixels stalls the page");
    }
  };

  // With no XR device, a real context cannot be made compatible.
  for (const Canvas of [HTMLCanvasElement, OffscreenCanvas]) {
    const { getContext } = Canvas.prototype;
    Canvas.prototype.getContext = function (type, { xrCompatible, ...options } = {}) {
      const context = getContext.call(this, type, options);
      return context && xrCompatible ? Object.assign(context, { isXrCompatible: true }) : context;
    };
  }

  window.XRWebGLBinding = class {
    constructor(session, gl) {
      this.gl = gl;
    }

    getCameraImage({ session }) {
      const { gl } = this;
      if (!session.picture || gl !== session.layer.gl) throw refusal("InvalidStateError");
      const texture = gl.createTexture();
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, session.picture);
      gl.bindTexture(gl.TEXTURE_2D, null);
      session.textures.push(texture);
      return texture;
    }
  };

  const xr = {
    isSessionSupported: async (mode) => mode === "immersive-ar",
    async requestSession(mode, { requiredFeatures = [] } = {}) {
      if (!navigator.userActivation.isActive) throw refusal("SecurityError");
      if (fake.fault === "refused" || mode !== "immersive-ar" || requiredFeatures.join() !== "camera-access") throw refusal("NotSupportedError");
      if (fake.tracks.some(({ readyState }) => readyState === "live")) complain("a video track was still running");
      return (fake.session = new Session(await pictures));
    },
  };
  Object.defineProperty(navigator, "xr", { value: xr });
}
