// Shows the headsets that wait for approval, each headset's link and alignment, and each object's values.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

const LINK_TONES = { ok: "good", delayed: "warn", "not responding": "bad" };
const ALIGNMENTS = { sighting: "aligned by a sighting", measurement: "aligned by a measurement", scene: "aligned by the scene file", nudges: "placed by nudges only" };

const decisionHandler = (name, decision) => () => sendCommand("POST", `/api/headsets/${encodeURIComponent(name)}/${decision}`);

const milliseconds = (value) => (value === null ? "unknown" : `${value.toFixed(1)} ms`);

function showTag(node, text, tone) {
  setText(node, text);
  node.className = `tag ${tone}`;
}

function describeValue(value) {
  if (Array.isArray(value)) return `(${value.map((part) => part?.toFixed(2) ?? "NaN").join(", ")})`;
  return typeof value === "number" && !Number.isInteger(value) ? value.toFixed(3) : JSON.stringify(value);
}

let lastMethod = "";

function promptForRpc(url, target) {
  const name = prompt(`Method to call on ${target}`, lastMethod)?.trim();
  if (name) sendCommand("POST", url, { name: (lastMethod = name) });
}

export function showHeadsets({ headsets, locked }) {
  setText(byId("headsets-note"), `${headsets.length || "none"} on air${locked ? ", new ones are locked out" : ""}`);
  setText(byId("lock-text"), locked ? "New headsets are locked out." : "New headsets may connect.");
  setText(byId("lock"), locked ? "Let new ones in" : "Lock out new ones");
  byId("lock").onclick = () => sendCommand("POST", "/api/lock", { locked: !locked });
  showList(byId("headsets"), headsets, {
    template: "headset",
    keyOf: ({ name }) => name,
    fill(part, { name, link, aligned_by, place_assumed_again, paired, ping_ms, jitter_ms, rate_hz, shim, sightings, spread_cm, spread_degrees, views, view_text }) {
      setText(part("name"), name);
      showTag(part("link"), link, LINK_TONES[link]);
      showTag(part("aligned"), ALIGNMENTS[aligned_by] ?? "not aligned", aligned_by && !place_assumed_again ? "good" : "warn");
      part("assumed").hidden = !place_assumed_again;
      part("remove").onclick = decisionHandler(name, "remove");
      Object.assign(part("dismiss"), { hidden: link !== "not responding", onclick: decisionHandler(name, "dismiss") });
      const facts = [`Ping ${milliseconds(ping_ms)}`, `jitter ${milliseconds(jitter_ms)}`, `${rate_hz.toFixed(0)} Hz`];
      if (sightings) facts.push(`anchor seen ${sightings}×, spread ${spread_cm.toFixed(1)} cm and ${spread_degrees.toFixed(1)}°`);
      if (paired) facts.push("paired by its key");
      setText(part("facts"), facts.join(" · "));
      setText(part("view"), view_text);
      part("view").classList.toggle("warn", !views.some(({ is_shown }) => is_shown));
      part("call").hidden = !shim;
      part("call").onclick = () => promptForRpc(`/api/headsets/${encodeURIComponent(name)}/call`, name);
    },
  });
}

export function showWaitingHeadsets({ waiting_headsets: headsets, key_mismatches: mismatches }) {
  showList(byId("waiting-headsets"), headsets.filter(({ removed }) => !removed), {
    template: "waiting-headset",
    keyOf: ({ name }) => name,
    fill(part, { name, address }) {
      const place = name.includes(address) ? "" : ` at ${address}`;
      setText(part("text"), `Headset ${name}${place} is waiting. It is not drawn or recorded until you accept it.`);
      for (const decision of ["accept", "remove"]) part(decision).onclick = decisionHandler(name, decision);
    },
  });
  const removed = headsets.filter(({ removed }) => removed);
  byId("removed-headsets").hidden = !removed.length;
  showList(byId("removed-headsets"), removed, {
    template: "removed-headset",
    keyOf: ({ name }) => name,
    fill(part, { name }) {
      setText(part("name"), name);
      part("accept").onclick = decisionHandler(name, "accept");
    },
  });
  showList(byId("key-mismatches"), mismatches.slice(-1), {
    template: "key-mismatch",
    keyOf: ({ text }) => text,
    fill: (part, { text }) => setText(part(), text),
  });
}

export function showObjects({ objects }) {
  const hiddenCount = objects.filter(({ hidden }) => hidden).length;
  setText(byId("objects-note"), `${objects.length || "none"}${hiddenCount ? `, ${hiddenCount} hidden` : ""}`);
  showList(byId("objects"), objects, {
    template: "object",
    keyOf: ({ id }) => id,
    fill(part, { id, key, headset, hidden, has_model, pose, fields, values, rpcs }) {
      part().classList.toggle("muted", hidden);
      setText(part("key"), key);
      setText(part("owner"), headset);
      part("bare").hidden = has_model;
      const place = pose ? [`at ${describeValue(pose.position)} m from the anchor`] : [];
      setText(part("values"), [...place, ...values.map((value, at) => `${fields[at]} ${describeValue(value)}`)].join("\n"));
      const calls = rpcs.map(({ name, seconds_ago }) => `${name} (${seconds_ago.toFixed(0)} s ago)`);
      setText(part("rpcs"), calls.length ? `RPCs: ${calls.join(", ")}` : "");
      part("call").onclick = () => promptForRpc(`/api/objects/${id}/call`, key);
      setText(part("toggle"), hidden ? "Show" : "Hide");
      part("toggle").onclick = () => sendCommand("POST", `/api/objects/${id}`, { hidden: !hidden });
    },
  });
}
