// The feed on another device: video with sound, and the reason whenever there is none.

import { byId, setText, sleep } from "../dom.js";
import { canPlay } from "./player.js";
import { Refusal, watch } from "./stream.js";

const RETRY_MS = 1000;
const RETRY_REFUSED_MS = 3000;
const FROZEN_MS = 2000;
const BUTTON_MS = 10_000;
const NO_PLAYER = "This browser cannot play the feed. Use Chrome, Edge, Firefox, or Safari from iOS 17.1 on.";

export async function showStream(screen) {
  const video = screen.querySelector("video");
  const explain = (text) => {
    setText(byId("reason"), text);
    screen.classList.toggle("refused", Boolean(text));
  };
  if (!canPlay) return explain(NO_PLAYER);
  markLive(screen, video);
  offerSound(screen, video, byId("sound"));
  const token = new URLSearchParams(location.search).get("token");
  const url = `/feed/stream${token ? `?${new URLSearchParams({ token })}` : ""}`;
  // A page that is neither seen nor heard gives its place up. OBS may report its page as hidden while it shows it.
  const isWanted = () => !document.hidden || !video.muted || "obsstudio" in window;
  for (;;) {
    try {
      if (isWanted()) await watch(url, video, { isWanted, onAdmitted: () => explain("") });
    } catch (error) {
      const isRefused = error instanceof Refusal;
      const next = error.status === 503 ? " This page joins by itself when one of them leaves." : "";
      explain(isRefused ? error.message + next : "");
      if (isRefused) await sleep(RETRY_REFUSED_MS);
    }
    await sleep(RETRY_MS);
  }
}

// A picture that stands still is not shown as if it were live.
function markLive(screen, video) {
  let frozen;
  video.ontimeupdate = () => {
    if (video.paused || video.readyState < video.HAVE_CURRENT_DATA) return;
    screen.classList.add("live");
    clearTimeout(frozen);
    frozen = setTimeout(() => screen.classList.remove("live"), FROZEN_MS);
  };
}

// Browsers play sound only after a tap. Only the button starts it, as a loudspeaker near the microphone would howl.
function offerSound(screen, video, button) {
  let wantsSound = false;
  let fading;
  const update = () => {
    video.muted = !wantsSound || screen.classList.contains("replaying");
    setText(button, wantsSound ? "Mute" : "Tap for sound");
    button.classList.toggle("primary", !wantsSound);
  };
  const show = () => {
    button.classList.remove("faded");
    clearTimeout(fading);
    fading = setTimeout(() => button.classList.add("faded"), BUTTON_MS);
  };
  button.onclick = (event) => {
    if (event.detail > 1) return; // the second half of a double click
    wantsSound = !wantsSound;
    update();
    video.play().catch(() => {});
  };
  // Even a silent video needs a tap on a phone that saves power.
  video.addEventListener("blocked", () => {
    if (video.muted) setText(button, "Tap to play");
    else {
      wantsSound = false;
      update();
    }
    button.classList.add("needed");
    show();
  });
  video.addEventListener("playing", () => {
    button.classList.remove("needed");
    update();
  });
  video.addEventListener("playing", show, { once: true });
  new MutationObserver(update).observe(screen, { attributeFilter: ["class"] });
  for (const name of ["pointermove", "pointerdown", "keydown"]) document.addEventListener(name, show);
  button.hidden = false;
}
