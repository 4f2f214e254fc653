// Follows the laptop's take, whoever starts and ends it, and says how it ended. Times are page times. It has no DOM.

import { formatDuration } from "../dom.js";

const SECOND_TAP_MS = 700;
const GOOD_NEWS_MS = 8000;
const ENDED_BY = {
  laptop: "The take was stopped on the laptop.",
  app: "The app stopped the take.",
  booth: "The take ended by itself.",
  limit: "The take reached its length.",
  service: "The laptop ended the take.",
};

const badNews = (text) => ({ text, isBad: true, until: Infinity });
const inWords = (seconds) => (seconds < 100 ? `${Math.round(seconds)} s` : formatDuration(seconds));

// The take as this phone knows it. It goes on without the laptop while there is no connection.
export class Take {
  recording = null; // from the latest status
  stop = null; // the tap on Stop, which every ping carries until the laptop has acted on it
  #result = null;
  #run = null;
  #outcomeNumber = null;
  #heard = null; // the length of the take, and the page time, at the latest status
  #changedAt = -Infinity;

  constructor(clock) {
    this.clock = clock;
  }

  get isEnding() {
    return Boolean(this.stop || this.recording?.finishing);
  }

  onStatus(status, now) {
    if (this.#run !== null && status.run !== this.#run) {
      this.#report(this.lossText("The laptop restarted.", now));
      [this.recording, this.stop, this.#outcomeNumber] = [null, null, null];
    }
    this.#run = status.run;
    if (status.standing !== "paired") return;
    const { last_recording: outcome } = status;
    const recording = status.has_stopped ? null : status.recording;
    const number = outcome?.number ?? 0;
    if (this.#outcomeNumber !== null && number > this.#outcomeNumber) this.#result = describe(outcome, status.camera, now);
    else if (status.has_stopped) this.#report(this.lossText("The laptop could not finish the take.", now));
    this.#outcomeNumber = Math.max(number, this.#outcomeNumber);
    if (recording?.id !== this.recording?.id) [this.stop, this.#changedAt] = [null, now];
    if (recording && this.#result?.isAboutStart) this.#result = null; // it has started after all, or another has
    if (recording?.finishing) this.stop = null;
    this.recording = recording;
    this.#heard = recording && { seconds: this.#secondsAt(status.now_ms), at: now };
  }

  // Says what became of a take that the laptop did not finish, after `cause`. Returns null if none was running.
  lossText(cause, now) {
    if (!this.recording) return null;
    const { seconds, at } = this.#heard;
    const lost = this.recording.finishing ? 0 : this.stop ? this.seconds(now) - seconds : (now - at) / 1000;
    return `${cause} The take ended at about ${formatDuration(seconds)}.${lost < 1 ? "" : ` The ${inWords(lost)} filmed after that are lost.`}`;
  }

  seconds(now) {
    return this.#secondsAt(this.clock.toLaptop(now));
  }

  // The button must not act on a tap that was meant for what it showed a moment ago.
  acceptsTap(now) {
    return !this.isEnding && now - this.#changedAt >= SECOND_TAP_MS;
  }

  onRecordTap(now) {
    [this.#result, this.#changedAt] = [null, now];
  }

  onStopTap(now) {
    this.stop = { take: this.recording.id, at_ms: this.clock.toLaptop(now) };
  }

  onStartFailure(reason) {
    this.#result = { ...badNews(`The take did not start. ${reason}`), isAboutStart: true };
  }

  // Returns { text, isBad } for the last take, or null. Bad news stays until it is dismissed.
  result(now) {
    if (!(now < this.#result?.until)) return null;
    const { text, isBad } = this.#result;
    return { text: this.recording ? `Before this take: ${text}` : text, isBad };
  }

  dismiss() {
    this.#result = null;
  }

  #report(text) {
    if (text) this.#result = badNews(text);
  }

  #secondsAt(laptopMs) {
    const { from_ms: from, until_ms: until } = this.recording;
    return Math.max(0, Math.min(laptopMs, until ?? Infinity, this.stop?.at_ms ?? Infinity) - from) / 1000;
  }
}

function describe(outcome, camera, now) {
  const { seconds, reason, ended_by: endedBy, ended_by_camera: byCamera } = outcome;
  if (outcome.state === "failed") return badNews(`The take failed${seconds >= 1 ? ` at ${formatDuration(seconds)}` : ""}. ${reason}`);
  const cause = endedBy !== "phone" ? ENDED_BY[endedBy] : byCamera !== camera && `Camera ${byCamera} stopped the take.`;
  const losses = [
    outcome.gaps_s && `${inWords(outcome.gaps_s)} of this phone's video are missing from it.`,
    outcome.unsent_s && `This phone's last ${inWords(outcome.unsent_s)} did not reach the laptop, and are lost.`,
    outcome.missing_s && `The camera on air sent nothing for the last ${inWords(outcome.missing_s)}.`,
  ].filter(Boolean);
  const text = [cause, `Saved on the laptop: ${formatDuration(seconds)}.`, ...losses].filter(Boolean).join(" ");
  return losses.length ? badNews(text) : { text, isBad: false, until: now + GOOD_NEWS_MS };
}
