// The record button, and the finished files.

import { byId, clockText, setText, showList } from "../dom.js";
import { act, toast } from "./actions.js";
import { offerRender } from "./render.js";

export function showRecorder({ recording, camera }) {
  const button = byId("record");
  setText(button, recording?.finishing ? "Finishing…" : recording ? "Stop" : "Record");
  button.classList.toggle("recording", Boolean(recording));
  button.disabled = recording ? recording.finishing : !camera.has_picture;
  button.onclick = async () => {
    const reply = await act("POST", `/api/record/${recording ? "stop" : "start"}`);
    if (reply?.missing_s) toast(`The last ${reply.missing_s.toFixed(0)} s never came from the camera.`);
  };
  byId("timer").hidden = !recording;
  const left = recording?.minutes_left;
  setText(byId("timer"), `● ${clockText(recording?.seconds ?? 0)}${left && left < 10 ? ` · disk full in ${Math.ceil(left)} min` : ""}`);
}

function play(url) {
  const video = byId("player").querySelector("video");
  Object.assign(video, { src: url, autoplay: true });
  byId("player").onclose = () => video.pause();
  byId("player").showModal();
}

export function showRecordings(recordings) {
  showList(byId("recordings"), recordings, {
    template: "recording",
    keyOf: ({ name }) => name,
    fill(part, { name, bytes, modified, has_take: hasTake }) {
      const url = `/api/recordings/${encodeURIComponent(name)}`;
      const when = new Date(modified * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      setText(part("name"), name);
      setText(part("facts"), `${when} · ${(bytes / 1e6).toFixed(1)} MB`);
      part("play").onclick = () => play(url);
      Object.assign(part("render"), { hidden: !hasTake, onclick: () => offerRender(name, url) });
      part("download").href = `${url}?download`;
    },
  });
}
