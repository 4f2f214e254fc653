// Converts H.264 to Annex B, which the laptop expects. Some browsers ignore the request for it, and give units that
// each start with their length, and a `description` (an avcC record) that holds the parameter sets.

const START_CODE = [0, 0, 0, 1];

// Returns the size of the length fields and the parameter sets, or null if the description is not an avcC record.
export function parseDescription(description) {
  const bytes = ArrayBuffer.isView(description) ? new Uint8Array(description.buffer, description.byteOffset, description.byteLength) : new Uint8Array(description);
  if (bytes[0] !== 1) return null;
  const parameterSets = [];
  let at = 5;
  for (const countMask of [0x1f, 0xff]) { // the sequence parameter sets, then the picture parameter sets
    for (let left = bytes[at++] & countMask; left > 0; left--) {
      const end = at + 2 + ((bytes[at] << 8) | bytes[at + 1]);
      parameterSets.push(bytes.slice(at + 2, end));
      at = end;
    }
  }
  return { lengthSize: (bytes[4] & 3) + 1, parameterSets };
}

// Converts one encoded chunk. Each key frame gets the parameter sets, because a take may start at any of them.
export function toAnnexB(chunk, isKey, { lengthSize, parameterSets }) {
  const units = isKey ? [...parameterSets] : [];
  for (let at = 0; at < chunk.length; ) {
    const start = at + lengthSize;
    const end = start + chunk.subarray(at, start).reduce((length, byte) => length * 256 + byte, 0);
    if (end > chunk.length || end === start) return chunk; // these are not lengths, so it is Annex B already
    units.push(chunk.subarray(start, end));
    at = end;
  }
  const joined = new Uint8Array(units.reduce((size, unit) => size + START_CODE.length + unit.length, 0));
  let at = 0;
  for (const part of units.flatMap((unit) => [START_CODE, unit])) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}
