// The feed page: shows the programme alone and at full size, for a booth's screen, for OBS, or for a viewer's device.

import { byId } from "./dom.js";
import { showStream } from "./feed/watching.js";
import { showPreview } from "./viewer.js";

const screen = byId("screen");
// The laptop's own page gets sharp pictures at once, and no sound, which its microphone would hear.
// The preview is always wanted, because OBS may report its page as hidden while it shows it.
if (location.protocol === "http:") showPreview(screen, () => "/api/preview?size=full", () => true);
else showStream(screen);

screen.ondblclick = () => {
  const change = document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen?.();
  change?.catch(() => {});
};

// Neither a canvas nor a muted video keeps a screen on. The browser drops the lock whenever the page is hidden.
function keepScreenOn() {
  if (!document.hidden) navigator.wakeLock?.request("screen").catch(() => {});
}
keepScreenOn();
document.addEventListener("visibilitychange", keepScreenOn);
document.addEventListener("click", keepScreenOn); // Safari may want a gesture first
