// Shows the set-up panels: the QR code, phones that wait for approval, the checklist and the warnings.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

let shownUrls = "";
let wasComplete = false;

function showLines(parent, lines) {
  showList(parent, lines, { template: "line", keyOf: String, fill: (part, line) => setText(part(), line) });
}

function showQrCode() {
  const url = byId("address").value;
  byId("phone-link").href = url;
  // `for` is ignored. It makes the browser fetch the code again when the link has changed.
  byId("qr").src = `/api/qr?${new URLSearchParams({ address: new URL(url).hostname, for: url })}`;
}

function approvalText({ number, phone }, isOnAir, isAlone) {
  if (!phone) return `Approve as camera ${number}`;
  return isAlone ? `Approve, in place of ${phone.description}` : `Replace camera ${number} (${phone.description}${isOnAir ? ", on air" : ""})`;
}

export function showPhone({ phone_urls: urls, cameras, programme, waiting_phones: waiting }) {
  const phones = cameras.filter(({ is_phone }) => is_phone);
  byId("phone-card").hidden = !urls.length;
  if (urls.length && urls.join() !== shownUrls) {
    shownUrls = urls.join();
    const picker = Object.assign(byId("address"), { hidden: urls.length < 2, onchange: showQrCode });
    picker.replaceChildren(...urls.map((url) => new Option(new URL(url).hostname, url)));
    showQrCode();
  }
  const sending = phones.filter(({ phone, has_picture }) => phone && has_picture);
  const { phone } = phones[0] ?? {};
  const state = sending.length ? `by ${phone?.transport}` : "not sending";
  setText(byId("phone-facts"), phones.length > 1 ? `${sending.length} of ${phones.length} are sending` : phone ? `${phone.description}, ${state}` : "");
  setText(byId("next-phone"), sending.length && sending.length < phones.length ? " with the next phone" : "");
  const isComplete = sending.length === phones.length;
  if (isComplete !== wasComplete) byId("pairing").open = !isComplete; // the QR code is folded away once no phone is missing
  wasComplete = isComplete;

  showList(byId("waiting"), waiting, {
    template: "waiting-phone",
    keyOf: ({ number }) => number,
    fill(part, { number, description }) {
      setText(part("text"), `${description} wants to take over as ${phones.length > 1 ? "a" : "the"} camera.`);
      part("refuse").onclick = () => sendCommand("POST", `/api/phones/${number}/refuse`);
      showList(part("approvals"), phones, {
        template: "approval",
        keyOf: (camera) => camera.number,
        fill(button, camera) {
          setText(button(), approvalText(camera, programme.camera === camera.number, phones.length === 1));
          button().onclick = () => sendCommand("POST", `/api/phones/${number}/approve`, { camera: camera.number });
        },
      });
    },
  });
}

export function showChecklist({ checklist, warnings }) {
  showList(byId("checklist"), checklist, {
    template: "step",
    keyOf: ({ id }) => id,
    fill(part, { state, title, advice }) {
      part().className = `step ${state}`;
      setText(part("title"), title);
      const shownCount = advice.length > 2 ? 1 : 2; // a long list would push the next steps off the screen
      showLines(part("advice"), advice.slice(0, shownCount));
      showLines(part("more"), advice.slice(shownCount));
      part("fold").hidden = advice.length <= shownCount;
    },
  });
  byId("warnings-card").hidden = !warnings.length;
  setText(byId("warning-count"), String(warnings.length));
  showLines(byId("warnings"), warnings);
}
