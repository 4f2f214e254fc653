// Shows a visitor's QR code, with a picture from the clip, so that everyone can see whose code it is.

import { setText } from "../dom.js";
import { addressOf, element, mutedVideo, unload } from "./page.js";

const MAX_TRIES = 3;

export function codeCard(screen) {
  const card = element(screen, "section", "booth-code");
  const title = element(card, "h2");
  const qr = Object.assign(element(card, "img", "qr"), { alt: "QR code" });
  const still = mutedVideo(card);
  const steps = element(card, "ol");
  element(steps, "li", "", "Join the booth’s Wi-Fi, and scan the code.");
  const warning = element(steps, "li", "", "Your phone warns that the page is not private. Tap ");
  element(warning, "b", "", "Show Details › visit this website");
  warning.append(" (iPhone), or ");
  element(warning, "b", "", "Advanced › Proceed");
  warning.append(" (Android).");
  let shown = null;
  let tries = 0;
  card.hidden = true;

  qr.onload = () => (card.hidden = shown === null);
  qr.onerror = () => (shown = null); // the next state tries again
  still.onloadedmetadata = () => (still.currentTime = still.duration / 2);
  // Just after a take, its file is replaced by a copy with the index first, which can break a load that has begun.
  still.onerror = () => shown && ++tries < MAX_TRIES && still.load();

  return (code, isSelfSigned) => {
    if ((code?.id ?? null) !== shown) {
      [shown, tries, card.hidden] = [code?.id ?? null, 0, true];
      if (code) [qr.src, still.src] = [addressOf(`codes/${code.id}/qr`), addressOf(`codes/${code.id}/video`)];
      else unload(still);
    }
    if (!code) return;
    setText(title, code.is_previous ? "For the previous visitor" : "Is this you? Get your clip");
    card.classList.toggle("previous", code.is_previous);
    warning.hidden = !isSelfSigned;
  };
}
