// Shows the finished recordings, with their search field.

import { byId, formatDuration, setText, showList } from "../dom.js";
import { play, reloadIfReplaced } from "../player.js";
import { sendCommand, showToast } from "./actions.js";

const GRADE_COLORS = { good: "good", check: "warn", bad: "bad" };
const FEWEST_TO_SEARCH = 4;

async function remove(button, url, { name, has_take: hasTake }) {
  if (!confirm(`Move ${name}${hasTake ? " and its take" : ""} to the bin?`)) return;
  button.disabled = true;
  const reply = await sendCommand("DELETE", url);
  button.disabled = false;
  if (reply) showToast(`Moved ${new Intl.ListFormat("en-GB").format(reply.moved)} to ${reply.folder ?? "the bin"}.`, "done");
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
  part("play").onclick = () => play(url, { bytes, hasTake: recording.has_take });
  reloadIfReplaced(url, bytes);
  Object.assign(part("edit"), { hidden: !recording.has_take, href: `/editor?name=${encodeURIComponent(name)}` });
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
  byId("recordings").dataset.empty = recordings.length ? "No recording matches." : "Press Record to make the first one.";
  showList(byId("recordings"), found, { template: "recording", keyOf: ({ name }) => name, fill: fillRow });
}
