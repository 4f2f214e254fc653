// Chooses the words that the viewfinder shows about the connection, the camera and the microphone. It has no DOM.

import { formatDuration } from "../dom.js";

const WEAK_BACKLOG_MS = 700;

export const MICROPHONE_PROBLEMS = {
  refused: "No sound: the microphone is not allowed. Tap here to allow it, or do so in the browser's settings",
  interrupted: "No sound: the microphone was interrupted. Tap here to start it again",
  lost: "No sound: the microphone does not work. End any call, or other app that uses it",
};

// Returns the one piece of advice that matters most. `notice` is a passing message, or null.
export function advice({ link, take, orientation, isStarting }, notice) {
  const { status, outbox } = link;
  if (status.has_stopped) return "The laptop has stopped. Start nreal-observer there again";
  if (!link.isConnected) return offlineAdvice(link, take);
  if (status.standing === "waiting") return "Approve this phone on the laptop's dashboard";
  if (!status.ready) return "The laptop is starting…";
  if (status.is_stalled) return "The laptop is busy or restarting. Keep this page open";
  if (notice) return notice;
  if (take.isEnding) return "Finishing the recording…";
  if (isStarting && !take.recording) return "Starting the recording…";
  if (outbox.backlogMs > WEAK_BACKLOG_MS) {
    return link.isCatchingUp ? "Connected again. Sending what was filmed meanwhile…" : "Weak Wi-Fi. Move closer to the router";
  }
  return status.sideways && !orientation.hasSensor ? "Is the picture sideways? Tap Turn picture, or switch rotation lock off" : status.hint;
}

// A page cannot tell a gap in the Wi-Fi from a laptop that has crashed, so these promise nothing about the take.
function offlineAdvice({ status, outbox, isConnecting }, take) {
  if (isConnecting) return "Connecting to the laptop…";
  if (take.isEnding) return "No connection. Keep this page open: it finishes the take when the laptop answers";
  if (!status.standing || !take.recording) return "No connection. Check the Wi-Fi, and that nreal-observer runs on the laptop";
  if (!outbox.hasRoom(true)) return "No connection, and no room for more. What you film now is lost";
  return `No connection. Keep filming: this phone has room for ${formatDuration(outbox.roomMs / 1000)} more, and sends it if the laptop is still recording`;
}

// Returns { text, state } for the sign that says whether this camera is on air, or null where it always is.
export function tally({ status, isConnected }) {
  if (status.standing !== "paired" || !status.ready || (status.is_alone && status.is_on_air)) return null;
  if (!isConnected || status.has_stopped) return { text: `Camera ${status.camera}`, state: "unknown" };
  return { text: `Camera ${status.camera}: ${status.is_on_air ? "ON AIR" : "off air"}`, state: status.is_on_air ? "on" : "off" };
}

export function slowCameraHint(camera, canLock) {
  if (!camera?.isSlow) return null;
  return `Only ${Math.round(camera.meter.fps)} frames a second. If it is dim, add light${canLock ? ", or tap Lock exposure" : ""}`;
}
