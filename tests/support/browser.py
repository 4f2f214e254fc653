"""Options for headless Chromium, and the files that its fake camera and microphone play."""

import wave

import cv2
import numpy as np
from playwright.sync_api import expect

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Nothing but loopback is ever looked up.
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PHONE_SCREEN = {"viewport": {"width": 844, "height": 390}, "is_mobile": True, "has_touch": True}
BITS = 10
# Safari gives a camera's frames through a video element, with no media time, and a delivery time in whole ms.
LIKE_SAFARI = """
    delete window.MediaStreamTrackProcessor;
    const requestFrame = HTMLVideoElement.prototype.requestVideoFrameCallback;
    HTMLVideoElement.prototype.requestVideoFrameCallback = function (callback) {
        return requestFrame.call(this, (now, metadata) =>
            callback(now, { ...metadata, mediaTime: 0, captureTime: Math.floor(metadata.captureTime) }));
    };"""


def chromium_arguments(clip=None, sound=None, devices=1):
    fakes = [f"--use-fake-device-for-media-stream=device-count={devices}", "--use-fake-ui-for-media-stream"]
    files = {"--use-file-for-fake-video-capture": clip, "--use-file-for-fake-audio-capture": sound}
    return [*QUIET, LOOPBACK_ONLY, *fakes, *(f"{flag}={path}" for flag, path in files.items() if path)]


def start_camera(page):
    """Taps the phone page's first button, and waits for the laptop's picture."""
    page.get_by_role("button", name="Start camera").click()
    expect(page.locator("#screen")).to_have_class("screen live")
    return page


def write_y4m(path, pictures, rate=30):
    """Writes BGR pictures as a clip for the fake camera."""
    with path.open("wb") as file:
        for index, picture in enumerate(pictures):
            if index == 0:
                file.write(b"YUV4MPEG2 W%d H%d F%d:1 Ip A1:1 C420jpeg\n" % (*picture.shape[1::-1], rate))
            file.write(b"FRAME\n" + cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420).tobytes())
    return path


def write_wav(path, samples, rate=48_000):
    """Writes samples between -1 and 1 as a sound for the fake microphone."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return path


def numbered(picture, number):
    """Returns a copy of the picture with the number along its top edge, in black and white blocks."""
    picture, side = picture.copy(), picture.shape[1] // 20
    for bit in range(BITS):
        picture[:side, bit * side : (bit + 1) * side] = 255 * (number >> bit & 1)
    return picture


def number_of(picture):
    """Reads the number that `numbered` drew."""
    side = picture.shape[1] // 20
    blocks = picture[side // 2, side // 2 : BITS * side : side].mean(axis=1)
    return int(np.sum((blocks > 128) << np.arange(BITS)))
