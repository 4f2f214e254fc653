// The phone page's entry point: it connects the buttons and the browser's events to the session.

import { byId } from "../dom.js";
import { showPreview } from "../viewer.js";
import { Session } from "./session.js";
import { showViewfinder } from "./viewfinder.js";
import { hideWelcome, showWelcome, watchForMissedTake } from "./welcome.js";

let session = null; // while this page is the camera

function start() {
  if (session) return;
  if (!navigator.mediaDevices || !byId("local").requestVideoFrameCallback) {
    return showWelcome("This browser cannot film. Open the link in Chrome, or in Safari 15.4 or later.");
  }
  session = new Session({ onChange: refresh, onEnd });
  hideWelcome();
  refresh();
}

function onEnd(reason) {
  session = null;
  showWelcome(reason);
}

function refresh() {
  if (session) showViewfinder(session);
}

function resume() {
  if (!document.hidden) session?.resume();
}

byId("start").onclick = start;
byId("record").onclick = () => session.toggleRecording();
byId("xr").onclick = () => session.toggleXr();
byId("silence").onclick = () => session.microphone.restart();
byId("reopen").onclick = () => {
  session.soundReader.restart();
  session.openCamera();
};
byId("turn").onclick = () => {
  session.orientation.turnByHand();
  refresh();
};
byId("dismiss").onclick = () => {
  session.take.dismiss();
  refresh();
};
byId("lens").onchange = () => session.openCamera(byId("lens").value);
document.addEventListener("visibilitychange", resume);
addEventListener("pageshow", resume); // iOS may fire only this
addEventListener("pagehide", ({ persisted }) => persisted || session?.link.announceLeaving());
addEventListener("beforeunload", (event) => {
  if (session?.holdsFootage) event.preventDefault();
});
setInterval(() => {
  session?.checkDevices();
  refresh();
}, 500);
showPreview(byId("screen"), () => `/phone/preview?${session.link.query}`, () => session?.camera && !document.hidden);
watchForMissedTake(start);
