// Plays the clip that the booth replays. The live picture stays in view until the clip really plays.

import { addressOf, element, mutedVideo, unload } from "./page.js";

const LATE_S = 2; // a screen that comes later than this joins the replay where it is

export function replayLayer(screen) {
  const layer = element(screen, "div", "booth-replay");
  const video = mutedVideo(layer);
  element(layer, "p", "booth-sign", "Replay");
  video.onplaying = () => screen.classList.toggle("replaying", shown !== null);
  video.onended = video.onerror = () => screen.classList.remove("replaying");
  let shown = null;

  return (replay) => {
    if ((replay?.id ?? null) === shown) return;
    shown = replay?.id ?? null;
    screen.classList.remove("replaying");
    if (!replay) return unload(video);
    video.src = addressOf(`replays/${replay.id}`);
    if (replay.at_s > LATE_S) video.currentTime = replay.at_s;
    video.play().catch(() => {});
  };
}
