// The feed page: shows the programme alone and at full size, for a booth's screen or for OBS.

import { byId } from "./dom.js";
import { showPreview } from "./viewer.js";

// The preview is always wanted, because OBS may report its page as hidden while it shows it.
showPreview(byId("screen"), () => "/api/preview?size=full", () => true);
byId("screen").ondblclick = () => document.documentElement.requestFullscreen();

// A canvas does not keep a screen on, as a video does. The browser drops the lock whenever the page is hidden.
function keepScreenOn() {
  if (!document.hidden) navigator.wakeLock?.request("screen").catch(() => {});
}
keepScreenOn();
document.addEventListener("visibilitychange", keepScreenOn);
document.addEventListener("click", keepScreenOn); // Safari may want a gesture first
