// What the page remembers across reloads. The user may have switched the browser's storage off.

export function recall(name) {
  try {
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    // The value then lasts only as long as this page.
  }
  return value;
}
