// Helpers that the layers of the audience's screen share.

// Returns the address of one of the screen's calls, with the secrets that the page was opened with.
export function addressOf(path) {
  const secrets = [...new URLSearchParams(location.search)].filter(([name]) => ["token", "screen"].includes(name));
  return `/audience/${path}?${new URLSearchParams(secrets)}`;
}

export function element(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

export function mutedVideo(parent) {
  return Object.assign(element(parent, "video"), { muted: true, playsInline: true, preload: "auto" });
}

// Ends the download too, which pausing would not.
export function unload(video) {
  video.removeAttribute("src");
  video.load();
}
