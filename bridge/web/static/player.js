// Plays a recording in the page's `player` dialog, and says so if it cannot be played.

import { byId, setText } from "./dom.js";

const dialog = byId("player");
const video = dialog.querySelector("video");
let playing = null; // { url, bytes, hasTake }

function showProblem(text) {
  setText(byId("player-problem"), text);
  byId("player-problem").hidden = !text;
}

// The browser gives one error for a file that is damaged, gone or out of reach, so the service is asked which it is.
async function explainError() {
  const { url, hasTake } = playing;
  const status = await fetch(url, { method: "HEAD" }).then((reply) => reply.status, () => null);
  if (!video.error) return;
  const damaged = `This video is damaged, or this browser cannot play it.${hasTake ? " To make it again from its take, press Edit… and then Render." : ""}`;
  showProblem(status === null ? "The laptop does not answer." : status === 404 ? "This recording is not there any more." : damaged);
  video.hidden = video.readyState === video.HAVE_NOTHING;
}

video.onerror = explainError;
video.onloadstart = () => {
  showProblem("");
  video.hidden = false;
};
dialog.onclose = () => video.pause();

export function play(url, { bytes, hasTake } = {}) {
  playing = { url, bytes, hasTake };
  Object.assign(video, { src: url, autoplay: true });
  dialog.showModal();
}

// Just after Stop, the service replaces the file with a copy whose index is first. The player's index no longer fits it.
export function reloadIfReplaced(url, bytes) {
  if (!dialog.open || playing.url !== url || playing.bytes === bytes) return;
  playing.bytes = bytes;
  const { currentTime, paused } = video;
  video.autoplay = !paused || Boolean(video.error);
  video.load();
  video.currentTime = currentTime;
}
