// Shows the live preview in a `.screen` element. It requests one picture at a time, so a slow link skips and never lags.

import { sleep } from "./dom.js";

const TIMEOUT_MS = 5000;

// Runs for ever. `url()` gives the preview's address, and nothing is requested while `isWanted()` is false.
export async function showPreview(screen, url, isWanted = () => !document.hidden) {
  const canvas = screen.querySelector("canvas");
  const context = canvas.getContext("bitmaprenderer");
  let seen = 0;
  for (;;) {
    try {
      if (!isWanted()) throw new Error("not wanted");
      const response = await fetch(`${url()}&seen=${seen}`, { signal: AbortSignal.timeout?.(TIMEOUT_MS) });
      if (response.status !== 200) throw new Error("no picture");
      seen = response.headers.get("Picture-Number");
      const picture = await createImageBitmap(await response.blob());
      if (canvas.width !== picture.width || canvas.height !== picture.height) {
        [canvas.width, canvas.height] = [picture.width, picture.height];
      }
      context.transferFromImageBitmap(picture);
      screen.classList.add("live");
    } catch {
      screen.classList.remove("live");
      await sleep(250);
    }
  }
}
