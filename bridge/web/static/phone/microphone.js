// Sends the phone's sound to the laptop, and opens the microphone again when it stops, without touching the camera.

// These filters are made for calls. They muffle the sound of a room, and make its volume rise and fall.
export const RAW_SOUND = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

// The checks come twice a second. They are counted, not timed, so that a stall of this page is not blamed on the microphone.
const STALL_CHECKS = 6;
const RETRY_CHECKS = 4;
const BEHIND_MS = 300;

// The microphone's track and state. The page calls `check` twice a second, which notices a loss and recovers from it.
export class Microphone {
  state = "on"; // or "refused", "lost" or "interrupted"
  #track = null;
  #sentUntil = Infinity; // page time
  #silentChecks = 0;
  #checksUntilRetry = 0;
  #isOpening = false;
  #isClosed = false;

  constructor(link, soundReader) {
    Object.assign(this, { link, soundReader });
  }

  // Whether sound that has been captured is still waiting in the browser's buffers.
  get isBehind() {
    return this.state === "on" && performance.now() - this.#sentUntil > BEHIND_MS;
  }

  async setTrack(track) {
    this.#track?.stop();
    [this.#track, this.#silentChecks] = [track, 0];
    if (this.#isClosed) return track.stop();
    await this.soundReader.read(track, (sound) => this.#send(sound, track));
  }

  // Handles the error with which the browser denied a request for sound.
  onError(error) {
    if (this.#isWorking) return;
    this.state = error.name === "NotAllowedError" ? "refused" : "lost";
    this.#checksUntilRetry = RETRY_CHECKS;
  }

  // A call, another app or an unplugged headset ends or mutes the track, and does not always say so.
  async check(mayOpen) {
    this.#silentChecks++;
    this.soundReader.resume();
    if (this.#isWorking || this.#isOpening) return;
    this.soundReader.flush();
    if (this.state === "on") this.#checksUntilRetry = 0;
    if (this.state !== "refused") this.state = this.soundReader.isInterrupted ? "interrupted" : "lost";
    // A track that still works need not be opened again, which on an iPhone might ask the user in mid-take.
    if (this.state === "interrupted" && this.#isLive) return;
    if (!mayOpen || this.#checksUntilRetry-- > 0) return;
    // The browser must not ask a user who has refused again and again.
    if (this.state !== "refused" || (await isAllowed("microphone"))) await this.open();
  }

  // Opens the microphone again. Call it during a tap, which lets the browser ask for the microphone again, and start its audio.
  async restart() {
    this.soundReader.restart();
    await this.open();
  }

  async open() {
    if (this.#isOpening) return;
    [this.#isOpening, this.#checksUntilRetry] = [true, RETRY_CHECKS];
    try {
      await this.setTrack((await navigator.mediaDevices.getUserMedia({ audio: RAW_SOUND })).getAudioTracks()[0]);
    } catch (error) {
      this.onError(error);
    } finally {
      this.#isOpening = false;
    }
  }

  close() {
    this.#isClosed = true;
    this.#track?.stop();
  }

  get #isLive() {
    return this.#track?.readyState === "live" && !this.#track.muted;
  }

  get #isWorking() {
    return this.#isLive && this.#silentChecks <= STALL_CHECKS;
  }

  #send({ samples, rate, pageTime }, track) {
    if (track === this.#track && this.#isLive) [this.state, this.#silentChecks] = ["on", 0];
    this.#sentUntil = pageTime + (samples.length * 1000) / rate;
    if (!this.link.hasRoom) return;
    this.link.send({ kind: "audio", t_ms: this.link.clock.toLaptop(pageTime), rate }, new Uint8Array(samples.buffer));
  }
}

export async function isAllowed(name) {
  const permission = await navigator.permissions?.query({ name }).catch(() => null);
  return permission?.state === "granted";
}
