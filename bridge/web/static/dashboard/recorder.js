// Shows the Record button with its timer.

import { byId, formatDuration, setText } from "../dom.js";
import { sendCommand, showToast } from "./actions.js";

export function showRecorder({ recording, camera }) {
  const button = byId("record");
  setText(button, recording?.finishing ? "Finishing…" : recording ? "Stop" : "Record");
  button.classList.toggle("recording", Boolean(recording));
  button.disabled = recording ? recording.finishing : !camera.has_picture;
  button.onclick = async () => {
    const reply = await sendCommand("POST", `/api/record/${recording ? "stop" : "start"}`);
    if (reply?.missing_s) showToast(`The last ${reply.missing_s.toFixed(0)} s never came from the camera.`);
  };
  byId("timer").hidden = !recording;
  const left = recording?.minutes_left;
  setText(byId("timer"), `● ${formatDuration(recording?.seconds ?? 0)}${left && left < 10 ? ` · disk full in ${Math.ceil(left)} min` : ""}`);
}
