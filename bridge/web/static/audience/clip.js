// The page that a visitor's QR code opens: a player, and the downloads.

import { byId, setText, sleep } from "../dom.js";

const POLL_MS = 3000;
const TIMEOUT_MS = 8000;
const CUT_TEXTS = {
  waiting: "A version for social media is being made. It will appear here, which can take some minutes.",
  failed: "The version for social media could not be made.",
};
const OUT_OF_REACH = "The booth does not answer. Join its Wi-Fi again.";

const base = location.pathname;
const player = byId("player");
let hasCopy = false;
let playerProblem = "";

// An iPhone's player and its downloads may not share the page's exception for the certificate, but `fetch` does.
async function useCopy(file) {
  const response = await fetch(`${base}/${file}`);
  if (!response.ok) throw new Error("refused");
  const link = byId(file);
  link.href = URL.createObjectURL(await response.blob());
  link.download = /filename="(.+)"/.exec(response.headers.get("Content-Disposition"))[1];
  return link.href;
}

player.onerror = async () => {
  playerProblem = "This phone cannot play the clip here. Download it instead.";
  if (hasCopy) return;
  [hasCopy, playerProblem] = [true, ""];
  try {
    player.src = await useCopy("video");
  } catch {
    playerProblem = "The clip could not be loaded. Reload this page.";
  }
};

async function show(state) {
  const cut = byId("cut");
  if (state.cut === "ready" && hasCopy && !cut.href.startsWith("blob:")) await useCopy("cut");
  cut.hidden = state.cut !== "ready";
  setText(byId("cut-text"), CUT_TEXTS[state.cut] ?? "");
  const end = new Date(Date.now() + 1000 * state.seconds_left).toLocaleString([], { weekday: "short", hour: "numeric", minute: "2-digit" });
  setText(byId("expiry"), `Download it now. This link works only on the booth’s Wi-Fi, and until ${end} at the latest.`);
  setText(byId("problem"), playerProblem);
}

async function follow() {
  for (;;) {
    try {
      const response = await fetch(`${base}/state`, { signal: AbortSignal.timeout?.(TIMEOUT_MS) });
      const reply = await response.json();
      if (response.status === 404) {
        player.pause();
        byId("offer").hidden = player.hidden = true;
        return setText(byId("problem"), reply.error);
      }
      if (!response.ok) throw new Error("refused");
      await show(reply);
    } catch {
      setText(byId("problem"), OUT_OF_REACH);
    }
    await sleep(POLL_MS);
  }
}

for (const file of ["video", "cut"]) byId(file).href = `${base}/${file}?download`;
player.src = `${base}/video#t=0.001`; // the fragment makes Safari show the first picture
follow();
