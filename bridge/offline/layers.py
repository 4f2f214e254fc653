"""Writes the plate, the content and the matte as separate clips, with the sound and a timecode, for a video editor."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from nreal_observer.bridge.encoding.sound_track import RATE
from nreal_observer.bridge.encoding.yuv import even_size, fitted, tag_bt709
from nreal_observer.bridge.offline.timecode import Timecode
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import cannot_write
from nreal_observer.devices.media.colour import CAREFUL
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import audio_frame, layout_name

LayerFormat = Literal["prores", "png"]

FORMAT_VERSION = 1
NAMES = ("plate", "content", "matte")
SOUND_FILE = "plate.wav"  # for PNG layers, as stills cannot hold sound
FINEST_QUANTISER = 118  # 1, in the units of FFmpeg's global_quality
BAND_ROWS = 64  # converted at a time, so that the float arrays stay small


@dataclass(frozen=True)
class LayerStart:
    """Where the layers' first frame lies: in timecode, in the take, and in a --clip."""

    timecode: Timecode
    take_s: float = 0.0
    clip_s: float | None = None


class LayerWriter:
    """Writes the layers into a draft folder. `layer_files` lists the earlier ones that they will replace."""

    def __init__(
        self,
        folder: Path,
        rate: Fraction,
        format: LayerFormat = "prores",
        start: LayerStart | None = None,
        *,
        has_sound: bool = False,
        is_stereo: bool = False,
    ) -> None:
        """Only the plate gets the sound, or an editor would play it three times at once."""
        start = start or LayerStart(Timecode(0, rate))
        self._frames = 0
        self._folder = folder
        self._sound: _PcmTrack | None = None
        self._about = {
            "format_version": FORMAT_VERSION,
            "format": format,
            "rate": str(rate),
            "alpha": "straight",
            "timecode": str(start.timecode),
            "start_s": start.take_s,
            "clip_start_s": start.clip_s,
            "sound": (SOUND_FILE if format == "png" else "plate.mov") if has_sound else None,
        }
        with self._writing(), ExitStack() as files:
            folder.mkdir(parents=True, exist_ok=True)
            self._clips: list[_PngClip | _ProResClip] = []
            for name in NAMES:
                clip = _PngClip(folder / name) if format == "png" else _ProResClip(folder / name, start.timecode)
                self._clips.append(files.enter_context(closing(clip)))
            if has_sound and isinstance(plate := self._clips[0], _ProResClip):
                self._sound = _PcmTrack(plate.container, is_stereo)
            elif has_sound:
                self._sound = _PcmTrack(files.enter_context(_open_wave(folder / SOUND_FILE, start.timecode)), is_stereo)
            self._files = files.pop_all()

    def write(self, plate: Image, content: Image, matte: Image | None) -> None:
        """Writes one frame: RGB, premultiplied RGBA and grey, all of the first frame's size. No matte means black."""
        matte = np.zeros(plate.shape[:2], np.uint8) if matte is None else matte
        with self._writing():
            for clip, pixels in zip(self._clips, (plate, _straight_alpha(content, plate), matte), strict=True):
                clip.write(np.ascontiguousarray(pixels), self._frames)
        self._frames += 1

    def write_sound(self, sound: Sound) -> None:
        """Appends sound at 48 kHz, which follows on from the last with no gap. Write a frame first."""
        if self._sound:
            with self._writing():
                self._sound.write(sound)

    def close(self) -> None:
        with self._writing():
            self._files.close()
            about = json.dumps(self._about | {"frames": self._frames}, indent=2)
            (self._folder / "layers.json").write_text(about + "\n", encoding="utf-8")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise cannot_write(self._folder, error) from None


def layer_files(folder: Path) -> list[Path]:
    """Returns the files of an earlier export in this folder, in either format. A new export replaces them all."""
    clips = [folder / name for name in ("layers.json", SOUND_FILE, *(f"{name}.mov" for name in NAMES))]
    stills = [still for name in NAMES for still in (folder / name).glob(f"{name}_{'[0-9]' * 6}.png")]
    return [path for path in (*clips, *stills) if path.is_file()]


def _straight_alpha(content: Image, plate: Image) -> Image:
    """Converts premultiplied content to straight alpha.

    Straight alpha cannot add light. So content that adds light is made opaque enough to look the same over this plate.
    """
    bands = (slice(top, top + BAND_ROWS) for top in range(0, len(content), BAND_ROWS))
    return np.concatenate([_straight_band(content[band], plate[band]) for band in bands])


def _straight_band(content: Image, plate: Image) -> Image:
    rgba = content.copy()
    red, green, blue, alpha = cv2.split(content)
    brightest = cv2.max(cv2.max(red, green), blue)
    partial = np.nonzero((alpha < 255) & (cv2.max(alpha, brightest) > 0))
    colour, cover, behind = content[partial][:, :3] / 255, alpha[partial][:, None] / 255, plate[partial] / 255
    wanted = np.minimum(colour + (1 - cover) * behind, 1)
    needed = ((wanted - behind) / np.maximum(1 - behind, 1e-9)).max(axis=1, keepdims=True)
    cover = np.clip(np.ceil(np.maximum(cover, needed) * 255 - 1e-6), 1, 255) / 255
    rgba[partial] = np.rint(255 * np.hstack([np.clip((wanted - (1 - cover) * behind) / cover, 0, 1), cover]))
    return rgba


def _open_wave(path: Path, timecode: Timecode) -> OutputContainer:
    """Opens a Broadcast Wave file, whose timecode is a number of samples since midnight."""
    container = av.open(str(path.absolute()), "w", format="wav", container_options={"write_bext": "1", "rf64": "auto"})
    container.metadata["time_reference"] = str(round(timecode.seconds * RATE))
    return container


class _PcmTrack:
    def __init__(self, container: OutputContainer, is_stereo: bool) -> None:
        self._container = container
        self._stream = container.add_stream("pcm_s16le", rate=RATE, layout=layout_name(is_stereo))
        self._written = 0

    def write(self, sound: Sound) -> None:
        frame = audio_frame(sound.samples, RATE)
        frame.pts, frame.time_base = self._written, Fraction(1, RATE)
        self._container.mux(self._stream.encode(frame))
        self._written += len(sound.samples)


class _PngClip:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def write(self, pixels: Image, number: int) -> None:
        order = cv2.COLOR_RGBA2BGRA if pixels.shape[-1] == 4 else cv2.COLOR_RGB2BGR
        _, png = cv2.imencode(".png", pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, order))
        # On Windows, cv2.imwrite cannot open a path that is not ASCII.
        (self._folder / f"{self._folder.name}_{number:06}.png").write_bytes(png.tobytes())

    def close(self) -> None:
        pass


class _ProResClip:
    """Writes ProRes 4444, which has no chroma subsampling. An odd size loses a row or a column, as in the MP4."""

    def __init__(self, stem: Path, timecode: Timecode) -> None:
        self.container = av.open(str(stem.with_suffix(".mov").absolute()), "w", format="mov")
        # prores_aw would store opaque as 4092 of 4095. The quantiser is fixed, as its search takes most of the time.
        options = {"profile": "4", "vendor": "apl0", "global_quality": str(FINEST_QUANTISER)}
        video = self.container.add_stream("prores_ks", rate=timecode.rate, options=options)
        assert isinstance(video, av.VideoStream)
        video.metadata["timecode"] = str(timecode)
        self._video = video
        self._reformatter = VideoReformatter()
        self._has_header = False

    def write(self, pixels: Image, number: int) -> None:
        pixels = fitted(pixels, even_size(pixels.shape[1], pixels.shape[0]))
        rgb = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), np.uint8) if pixels.ndim == 2 else pixels
        has_alpha = rgb.shape[2] == 4
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(rgb, format="rgba" if has_alpha else "rgb24"),
            format="yuva444p10le" if has_alpha else "yuv444p10le",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=CAREFUL,
        )
        tag_bt709(frame)
        frame.pts = number
        if number == 0:
            codec = self._video.codec_context
            codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
            codec.thread_type, codec.thread_count = "FRAME", 2
            tag_bt709(codec)
            self.container.start_encoding()
            self._has_header = True
        self.container.mux(self._video.encode(frame))

    def close(self) -> None:
        with self.container:
            if self._has_header:  # FFmpeg crashes if it is asked again for a header that it could not write
                self.container.mux(self._video.encode(None))
