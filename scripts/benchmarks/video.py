"""Measures the CPU time that reading and writing video take, for each frame of a clip that is scaled to 1080p.

It needs the ffmpeg program, and 2 GB free in the temporary folder.
"""

import subprocess
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.workspace import one_opencv_thread
from nreal_observer.bridge.encoding.faststart import start_faststart
from nreal_observer.bridge.encoding.h264 import PictureEncoder
from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.bridge.encoding.yuv import to_yuv
from nreal_observer.bridge.offline.layers import LayerWriter
from nreal_observer.bridge.streaming.stream_encoder import StreamEncoder
from nreal_observer.calibration.timing.sound_sync import offset_between_sounds
from nreal_observer.devices.media.decoding import RgbConverter
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.media.video_file import VideoFile

SIZE, RATE, FRAMES = (1920, 1080), Fraction(30), 30


@contextmanager
def timed(name: str, frames: int = FRAMES) -> Iterator[None]:
    """Prints the CPU time that the block takes for each of its frames."""
    start = time.process_time()
    yield
    print(f"{name:<36}{(time.process_time() - start) / frames * 1000:7.1f} ms")


def print_quality(size: int, decoded: Iterable[np.ndarray], pictures: list[CameraFrame]) -> None:
    psnr = np.mean([cv2.PSNR(rgb, picture.rgb) for rgb, picture in zip(decoded, pictures, strict=True)])
    print(f"{'':36}{size * 8e-6 * RATE / FRAMES:7.1f} Mbit/s, {psnr:.1f} dB in RGB")


def measure_writing(folder: Path, pictures: list[CameraFrame]) -> None:
    with timed("RGB to YUV"):
        for picture in pictures:
            to_yuv(picture.rgb, SIZE)
    with timed("  the same by FFmpeg"):
        scaler = av.video.reformatter.VideoReformatter()
        for picture in pictures:
            scaler.reformat(av.VideoFrame.from_numpy_buffer(picture.rgb), format="yuv420p", threads=1)
    for name in ("live", "best"):
        path = folder / f"{name}.mp4"
        with timed(f"MP4, {name}"), closing(Mp4Writer(path, RATE, pictures[0], best=name == "best")) as writer:
            for picture in pictures:
                writer.write(picture)
        print_quality(path.stat().st_size, (picture.rgb for picture in VideoFile(path).pictures()), pictures)
    with timed("clean picture for a take"):
        encoder = PictureEncoder(SIZE, RATE)
        packets = [data for picture in pictures for _, _, data in encoder.encode(picture.rgb, picture.t_ns)]
    decoder, converter = av.CodecContext.create("h264", "r"), RgbConverter(is_accurate=True)
    decoded = (converter.convert(frame, 0) for data in packets for frame in decoder.decode(av.Packet(data)))
    print_quality(sum(map(len, packets)), decoded, pictures)
    with timed("stream"):
        stream = StreamEncoder(pictures[0], RATE)
        for number, picture in enumerate(pictures):
            stream.encode(number, picture, deque())
    content = np.zeros((SIZE[1], SIZE[0], 4), np.uint8)
    content[300:800, 600:1200] = (20, 60, 90, 128)
    for kind in ("prores", "png"):
        with timed(f"three layers, {kind}", 4), closing(LayerWriter(folder / kind, RATE, kind)) as layers:
            for picture in pictures[:4]:
                layers.write(picture.rgb, content, None)


def measure_reading(folder: Path) -> None:
    hevc = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none", "-pix_fmt", "yuv420p10le"]
    hlg = ["-color_trc", "arib-std-b67", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", folder / "best.mp4", *hevc, *hlg, folder / "hlg.mp4"], check=True)
    for name, file in (("H.264", "best.mp4"), ("HEVC, 10-bit HLG", "hlg.mp4")):
        with timed(f"read {name}"):
            deque(VideoFile(folder / file).pictures(), maxlen=0)
        with timed("  of which decoding"), av.open(str(folder / file)) as container:
            deque(container.decode(video=0), maxlen=0)


def measure_finishing(folder: Path) -> None:
    """Times the closing of an hour's video, and the remux after it. Its pictures are small, to save time."""
    noise = np.random.default_rng(1).integers(0, 256, (2, 48, 64, 3), np.uint8)
    writer = Mp4Writer(folder / "hour.mp4", RATE, CameraFrame(noise[0], 0), has_sound=True)
    for number in range(3600 * 30):
        writer.write(CameraFrame(noise[number % 2], number * 10**9 // 30))
        writer.write_sound(Sound(np.zeros(1600, np.int16), 48_000, number * 10**9 // 30))
    start = time.perf_counter()
    writer.close()
    closed = time.perf_counter()
    start_faststart([folder / "hour.mp4"], print).join()
    remux_s = time.perf_counter() - closed
    with (folder / "hour.mp4").open("rb") as file:
        file.seek(int.from_bytes(file.read(4)))
        size, kind = int.from_bytes(file.read(4)), file.read(4).decode()
    megabytes = (folder / "hour.mp4").stat().st_size / 1e6
    print(f"finishing an hour ({megabytes:.0f} MB): {closed - start:.2f} s by the clock")
    print(f"  the remux in the background: {remux_s:.2f} s; then {kind} is first, {size / 1e6:.1f} MB")


def measure_sound_sync() -> None:
    random, rate = np.random.default_rng(1), 16_000
    loudness = (random.random(3700 * 8) ** 4).astype(np.float32)
    sound = (random.standard_normal((len(loudness), rate // 8), np.float32) * 3000 * loudness[:, None]).astype(np.int16)
    a, b = sound.ravel()[: 3600 * rate], sound.ravel()[100 * rate :]
    tracemalloc.start()
    with timed("matching two hour-long sounds", 1):
        offset_ns, _ = offset_between_sounds(a, b, rate)
    print(
        f"  {offset_ns / 1e9:.4f} s for 100 s, in {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB besides the sounds"
    )


@one_opencv_thread()
def run(clip: Path) -> None:
    with closing(VideoFile(clip)) as file, tempfile.TemporaryDirectory() as folder:
        frames = (np.asarray(cv2.resize(picture.rgb, SIZE), np.uint8) for picture in islice(file.pictures(), FRAMES))
        measure_writing(Path(folder), [CameraFrame(rgb, number * 10**9 // 30) for number, rgb in enumerate(frames)])
        measure_reading(Path(folder))
        measure_finishing(Path(folder))
    measure_sound_sync()
