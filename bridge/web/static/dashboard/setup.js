// Shows the set-up panels: the QR code, phones that wait for approval, the checklist and the warnings.

import { byId, setText, showList } from "../dom.js";
import { sendCommand } from "./actions.js";

let shownUrls = "";
let wasFilming = false;

function showLines(parent, lines) {
  showList(parent, lines, { template: "line", keyOf: String, fill: (part, line) => setText(part(), line) });
}

function showQrCode() {
  const url = byId("address").value;
  byId("phone-link").href = url;
  // `for` is ignored. It makes the browser fetch the code again when the link has changed.
  byId("qr").src = `/api/qr?${new URLSearchParams({ address: new URL(url).hostname, for: url })}`;
}

export function showPhone({ phone_urls: urls, phone, camera, waiting_phones: waiting }) {
  byId("phone-card").hidden = !urls.length;
  if (urls.length && urls.join() !== shownUrls) {
    shownUrls = urls.join();
    const picker = Object.assign(byId("address"), { hidden: urls.length < 2, onchange: showQrCode });
    picker.replaceChildren(...urls.map((url) => new Option(new URL(url).hostname, url)));
    showQrCode();
  }
  setText(byId("phone-facts"), phone ? `${phone.description}, by ${phone.transport}` : "");
  if (camera.has_picture !== wasFilming) byId("pairing").open = wasFilming; // the QR code is folded away while a camera is sending
  wasFilming = camera.has_picture;

  showList(byId("waiting"), waiting, {
    template: "waiting-phone",
    keyOf: ({ number }) => number,
    fill(part, { number, description }) {
      setText(part("text"), `${description} wants to take over as the camera.`);
      for (const decision of ["approve", "refuse"]) part(decision).onclick = () => sendCommand("POST", `/api/phones/${number}/${decision}`);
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
      showLines(part("advice"), advice);
    },
  });
  byId("warnings-card").hidden = !warnings.length;
  setText(byId("warning-count"), String(warnings.length));
  showLines(byId("warnings"), warnings);
}
