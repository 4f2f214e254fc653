import { byId } from "./dom.js";
import { showComposite } from "./viewer.js";

// OBS may call its page hidden while showing it.
showComposite(byId("screen"), () => "/api/preview?size=full", () => true);
byId("screen").ondblclick = () => document.documentElement.requestFullscreen();

// A canvas does not keep a screen on, as a video does. The browser drops the lock whenever the page is hidden.
function keepScreenOn() {
  if (!document.hidden) navigator.wakeLock?.request("screen").catch(() => {});
}
keepScreenOn();
document.addEventListener("visibilitychange", keepScreenOn);
document.addEventListener("click", keepScreenOn); // Safari may want a gesture first
