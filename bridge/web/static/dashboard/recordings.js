// Shows the finished recordings, with their search field and the room that is left on the disk.

import { byId, formatDuration, setText, showList } from "../dom.js";
import { sendCommand, showToast } from "./actions.js";
import { openRenderDialog } from "./render.js";

const GRADE_COLORS = { good: "good", check: "warn", bad: "bad" };
const FEWEST_TO_SEARCH = 4;

export function showDisk({ disk, recording }) {
  const minutes = recording?.minutes_left ?? disk?.minutes_left;
  const time = minutes >= 120 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes)} min`;
  setText(byId("disk"), minutes === undefined ? "" : `room for about ${time}`);
  byId("disk").className = minutes < 10 ? "warn" : "dim";
}

const video = byId("player").querySelector("video");
let playing = null; // { name, bytes } of the recording in the player

function play(url, recording) {
  playing = recording;
  Object.assign(video, { src: url, autoplay: true });
  byId("player").onclose = () => video.pause();
  byId("player").showModal();
}

// Just after Stop, the service replaces the file with a copy whose index is first. The player's index no longer fits it.
function reloadIfReplaced({ name, bytes }) {
  if (!byId("player").open || playing.name !== name || playing.bytes === bytes) return;
  playing = { name, bytes };
  const { currentTime, paused } = video;
  video.autoplay = !paused || Boolean(video.error);
  video.load();
  video.currentTime = currentTime;
}

async function remove(button, url, { name, has_take: hasTake }) {
  if (!confirm(`Move ${name}${hasTake ? " and its take" : ""} to the bin?`)) return;
  button.disabled = true;
  const reply = await sendCommand("DELETE", url);
  button.disabled = false;
  if (reply) showToast(`Moved ${reply.moved.join(" and ")} to ${reply.folder ?? "the bin"}.`);
}

const dateOf = ({ modified }) => new Date(modified * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function fillRow(part, recording) {
  const { name, bytes, seconds, verdict, take_bytes: takeBytes } = recording;
  const url = `/api/recordings/${encodeURIComponent(name)}`;
  const size = `${((bytes + takeBytes) / 1e6).toFixed(1)} MB${takeBytes ? " with its take" : ""}`;
  setText(part("name"), name);
  setText(part("facts"), [dateOf(recording), seconds !== null && formatDuration(Math.round(seconds)), size].filter(Boolean).join(" · "));
  setText(part("grade"), verdict?.grade ?? "");
  Object.assign(part("grade"), { hidden: !verdict, className: `tag ${GRADE_COLORS[verdict?.grade]}` });
  setText(part("reasons"), verdict?.reasons.join("; ") ?? "");
  const thumbnail = `${url}/thumbnail?of=${recording.modified}`;
  part("thumbnail").hidden = !recording.has_thumbnail;
  if (recording.has_thumbnail && part("thumbnail").getAttribute("src") !== thumbnail) part("thumbnail").src = thumbnail;
  part("play").onclick = () => play(url, { name, bytes });
  reloadIfReplaced({ name, bytes });
  Object.assign(part("render"), { hidden: !recording.has_take, onclick: () => openRenderDialog(name, url) });
  part("download").href = `${url}?download`;
  part("delete").onclick = () => remove(part("delete"), url, recording);
}

export function showRecordings(recordings) {
  const search = byId("search");
  const words = search.value.toLowerCase().split(/\s+/);
  const textOf = (one) => [one.name, dateOf(one), one.verdict?.grade, ...(one.verdict?.reasons ?? [])].join(" ").toLowerCase();
  const found = recordings.filter((one) => words.every((word) => textOf(one).includes(word)));
  search.hidden = recordings.length < FEWEST_TO_SEARCH && !search.value;
  search.oninput = () => showRecordings(recordings);
  byId("recordings").dataset.empty = recordings.length ? "No recording matches." : "Press Record, here or on the phone.";
  showList(byId("recordings"), found, { template: "recording", keyOf: ({ name }) => name, fill: fillRow });
}
