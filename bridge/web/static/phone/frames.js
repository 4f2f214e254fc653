// Reads a camera track's frames, each with its page time, until the track ends.

import { DeliveryClock, MediaClock } from "./clock.js";

const MAX_LATENESS_MS = 5000;

export const canReadTracks = "MediaStreamTrackProcessor" in globalThis;

// Calls `onFrame` with each VideoFrame or AudioData of a track, and then closes it. It needs `canReadTracks`.
export async function forEachFrame(track, maxBufferSize, onFrame, readsAtOnce = 1) {
  const reader = new MediaStreamTrackProcessor({ track, maxBufferSize }).readable.getReader();
  // With one read at a time, each frame needs its own turn of the event loop, and a busy page falls ever further behind.
  const reads = Array.from({ length: readsAtOnce }, () => reader.read());
  for (;;) {
    const { value: frame, done } = await reads.shift();
    reads.push(reader.read());
    if (done) return;
    try {
      onFrame(frame);
    } finally {
      frame.close();
    }
  }
}

// Calls `onFrame` with { source, width, height, rotation, pageTime }: from the track itself, or else from the <video>.
export function readFrames(track, video, onFrame) {
  const clock = new MediaClock(MAX_LATENESS_MS);
  if (canReadTracks) {
    forEachFrame(track, 8, (frame) => {
      const { width, height } = frame.visibleRect;
      const pageTime = clock.toPage(frame.timestamp / 1000, performance.now());
      onFrame({ source: frame, width, height, rotation: frame.rotation ?? 0, pageTime });
    });
    return;
  }
  // Safari's frames do not say which way up they are, but what it draws is upright.
  const canvas = document.createElement("canvas");
  const deliveries = new DeliveryClock();
  const onVideoFrame = (now, { mediaTime, captureTime = now, presentedFrames }) => {
    if (track.readyState === "ended") return;
    video.requestVideoFrameCallback(onVideoFrame);
    const [width, height] = [video.videoWidth & ~1, video.videoHeight & ~1];
    if (!width) return;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.getContext("2d").drawImage(video, 0, 0);
    // Safari leaves `mediaTime` at 0 for a camera.
    const pageTime = mediaTime ? clock.toPage(mediaTime * 1000, captureTime) : deliveries.toPage(presentedFrames, captureTime);
    onFrame({ source: canvas, width, height, rotation: 0, pageTime });
  };
  video.requestVideoFrameCallback(onVideoFrame);
}
