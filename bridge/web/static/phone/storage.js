// Stores the page's settings across reloads. The user may have switched the browser's storage off.

export function readSetting(name) {
  try {
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

export function storeSetting(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    // The value then lasts only as long as this page.
  }
  return value;
}
