// Lets the user choose a file, copies it beside the take, and puts it into the edit.

import { byId, setText } from "../dom.js";
import { change, showNotice, takeUrl, update } from "./take.js";

let upload = null;
export const isUploading = () => upload !== null;

// Unlike fetch, XMLHttpRequest tells how far an upload has come. It returns the stored name, or null if it is cancelled.
function send(file) {
  return new Promise((resolve, reject) => {
    upload = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    upload.open("PUT", `${takeUrl}/edit/files/${encodeURIComponent(file.name)}`);
    upload.upload.onprogress = ({ loaded, total }) => (byId("upload-share").value = loaded / (total || 1));
    upload.onload = ({ target: { status, response } }) =>
      status === 200 ? resolve(response.name) : reject(new Error(response?.error ?? `The laptop answered with ${status}.`));
    upload.onerror = () => reject(new Error("The file cannot be read, or the laptop does not answer."));
    upload.onabort = () => resolve(null);
    upload.send(file);
    update();
  });
}

async function use(file, patchOf) {
  setText(byId("upload-text"), `Copying ${file.name} beside the take`);
  byId("upload-share").value = 0;
  byId("upload").hidden = false;
  try {
    const name = await send(file);
    if (name) await change(patchOf(name));
  } catch (error) {
    showNotice(`${file.name} was not added. ${error.message}`);
  }
  upload = null;
  byId("upload").hidden = true;
  update();
}

export function chooseFile(accept, patchOf) {
  if (upload) return showNotice("Another file is still being copied. Wait for it, or cancel it.");
  const input = Object.assign(byId("file"), { accept, value: "" });
  input.onchange = () => input.files[0] && use(input.files[0], patchOf);
  return input.click();
}

// Connects the buttons `choose-KIND` and `remove-KIND`. `patchOf` gets the file's name, or null.
export function onFile(kind, accept, patchOf) {
  byId(`choose-${kind}`).onclick = () => chooseFile(accept, patchOf);
  byId(`remove-${kind}`).onclick = () => change(patchOf(null));
}

export function showFile(kind, name) {
  setText(byId(`${kind}-name`), name ?? "");
  byId(`${kind}-name`).title = name ?? "";
  byId(`choose-${kind}`).hidden = Boolean(name);
  byId(`remove-${kind}`).hidden = !name;
}

byId("upload-cancel").onclick = () => upload?.abort();
