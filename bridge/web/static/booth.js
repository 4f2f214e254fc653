// The operator's page for a booth that runs by itself. It shows the service's settings, and keeps none of its own.

import { byId, requestJson, setText, showList, singlePress, sleep } from "./dom.js";

const POLL_MS = 500;
const LIST_EVERY = 6; // polls
const TIMEOUT_MS = 5000;
const LINKS = {
  screen: "The audience’s screen, on this laptop",
  remote_screen: "The audience’s screen, on another device. It shows the codes, so keep this link to yourself",
  viewers: "Viewers. They see no codes",
};

const inputs = [...document.querySelectorAll("[data-setting]")];
let refusal = "";
let changing = 0; // calls that are under way
let changes = 0; // a status that was asked for before a change is out of date
let recordings = []; // the newest first
let chosen = null; // the recording that the operator has picked. Until then, the list offers the newest

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

async function call(method, path, body) {
  changing += 1;
  try {
    await requestJson(method, `/api/booth${path}`, body);
    refusal = "";
  } catch (error) {
    refusal = error.message;
  }
  changing -= 1;
  changes += 1;
  setText(byId("problem"), refusal);
}

function showOptions(select, values) {
  showList(select, values, { template: "option", keyOf: (value) => value, fill: (part, value) => setText(part(), (part().value = value)) });
}

function showSettings(settings) {
  for (const input of inputs) {
    const value = settings[input.dataset.setting];
    if (input.type === "checkbox") {
      input.checked = value;
    } else if (input.value !== String(value)) {
      // An HTTP call or the set-up file can give a value that the list lacks.
      if (![...input.options].some((option) => option.value === String(value))) input.add(new Option(`${value} ${input.dataset.unit}`, value));
      input.value = value;
    }
  }
}

function describeCuts({ waiting, done, failed, last_failure }, isOn) {
  if (!(waiting || done || failed)) return isOn ? "Cuts are made between takes, and pause while one is recorded." : "";
  return `${count(done, "cut")} made, ${waiting} waiting.${failed ? ` ${failed} failed: ${last_failure}` : ""}`;
}

function show(status) {
  const { settings, code, addresses } = status;
  setText(byId("activity"), status.activity.text);
  byId("activity").dataset.state = status.activity.state;
  const isUnreachable = settings.share_links && addresses[0].startsWith("127.");
  const problems = [refusal, status.last_failure && `The last take failed. ${status.last_failure}`];
  problems.push(isUnreachable && "Visitors’ phones cannot open the codes, because the service is on no network.");
  setText(byId("problem"), problems.filter(Boolean).join(" "));

  showOptions(byId("address-row").lastElementChild, [...addresses].sort());
  byId("address-row").hidden = addresses.length < 2;
  showSettings({ ...settings, address: addresses[0] });
  setText(byId("detection"), (settings.auto_takes && status.detection_advice) || "");
  setText(byId("cuts"), describeCuts(status.cuts, settings.social_cut !== "none"));

  byId("sharing").hidden = !settings.share_links;
  const valid = `${count(status.valid_links, "link")} can be opened.`;
  setText(byId("code"), `${code ? `The screen has the code of ${code.name}.` : "No code is on the screen."} ${valid}`);
  byId("hide-code").hidden = !code;
  showOptions(byId("recording"), recordings);
  if (document.activeElement !== byId("recording")) byId("recording").value = recordings.includes(chosen) ? chosen : recordings[0];
  byId("recording").parentElement.hidden = !recordings.length;

  byId("no-clips").hidden = !settings.replays || status.replay_clips.length > 0;
  showList(byId("clips"), status.replay_clips, {
    template: "clip-row",
    keyOf: (name) => name,
    fill: (part, name) => {
      setText(part("name"), name === status.replay ? `${name} (playing)` : name);
      part("leave").onclick = () => leaveOut(name);
    },
  });

  byId("no-viewers").hidden = Boolean(status.links.viewers);
  showList(byId("links"), Object.keys(LINKS).filter((kind) => status.links[kind]), {
    template: "link-row",
    keyOf: (kind) => kind,
    fill: (part, kind) => {
      setText(part("title"), LINKS[kind]);
      setText(part("link"), (part("link").href = status.links[kind]));
    },
  });
}

// The next row moves under the pointer, so a double click would leave out two clips.
const leaveOut = singlePress((name) => call("DELETE", `/replays/${encodeURIComponent(name)}`));
for (const input of inputs) {
  const valueOf = () => (input.type === "checkbox" ? input.checked : input.dataset.unit ? Number(input.value) : input.value);
  input.onchange = () => call("POST", "", { [input.dataset.setting]: valueOf() });
}
byId("recording").onchange = () => (chosen = byId("recording").value);
byId("show-code").onclick = () => call("POST", "/code", { name: byId("recording").value });
byId("hide-code").onclick = () => call("DELETE", "/code");

async function get(path) {
  const late = sleep(TIMEOUT_MS).then(() => Promise.reject(new Error("The laptop does not answer.")));
  return Promise.race([requestJson("GET", path), late]);
}

async function follow() {
  for (let round = 0; ; round += 1) {
    const changesBefore = changes;
    try {
      const status = await get("/api/booth");
      if (status.settings.share_links && (round % LIST_EVERY === 0 || !recordings.length)) {
        recordings = (await get("/api/recordings")).map((recording) => recording.name);
      }
      if (!changing && changes === changesBefore) show(status);
      byId("controls").disabled = false;
    } catch (error) {
      setText(byId("activity"), `${error.message} What this page shows may be out of date.`);
      byId("activity").dataset.state = "lost";
      byId("controls").disabled = true;
    }
    await sleep(POLL_MS);
  }
}
follow();
