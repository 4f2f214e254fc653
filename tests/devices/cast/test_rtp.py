"""FFmpeg's RTP gives back the pictures and the sound that went in, and a loss costs only up to the next key frame."""

import random
import socket
import struct
import subprocess

import av
import numpy as np
import pytest

from nreal_observer.devices.app_view.cast_stream import CastStream
from nreal_observer.devices.app_view.layers import EncodedPicture
from nreal_observer.devices.cast.rtp import parse_rtp
from support.video import ffmpeg

MS = 1_000_000
FRAMES, KEY_EVERY = 30, 10


def captured(*options):
    """Returns the datagrams that FFmpeg's RTP muxer sends."""
    ffmpeg("-version")
    datagrams = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(0.2)
        port = udp.getsockname()[1]
        url = f"rtp://127.0.0.1:{port}?pkt_size=500&rtcpport={port}&localaddr=127.0.0.1"
        command = ["ffmpeg", "-v", "error", "-readrate", "4", *map(str, options), "-f", "rtp", url]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sender:
            while True:
                has_ended = sender.poll() is not None
                try:
                    datagrams.append(udp.recv(2048))
                except TimeoutError:
                    if has_ended:
                        return datagrams


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A clip with two slices in each picture, its decoded frames, and its datagrams, whose numbers wrap."""
    path = tmp_path_factory.mktemp("rtp") / "clip.h264"
    options = ["-tune", "zerolatency", "-x264-params", f"slices=2:keyint={KEY_EVERY}:scenecut=0", "-pix_fmt", "yuv420p"]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=160x96:rate=30", "-frames:v", FRAMES, *options, path)
    with av.open(str(path)) as file:
        frames = [frame.to_ndarray().tobytes() for frame in file.decode()]
    return frames, [one for one in captured("-i", path, "-c", "copy", "-seq", 65500) if one[1] & 0x7F == 96]


def received(datagrams):
    stream = CastStream()
    for index, datagram in enumerate(datagrams):
        stream.on_datagram(datagram, index * MS)
    stream.poll((len(datagrams) + 100) * MS)
    return stream.items


def frame_numbers(datagrams, frames):
    """Returns which of the clip's frames come out. A damaged one is in no list, and so fails."""
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    decoded = [frame for picture in received(datagrams) for frame in decoder.decode(av.Packet(picture.data))]
    return [frames.index(frame.to_ndarray().tobytes()) for frame in decoded]


def test_reordered_and_repeated_packets_lose_no_frame(video):
    frames, datagrams = video
    chance = random.Random(1)
    order = sorted(range(1, len(datagrams)), key=lambda index: index + chance.uniform(0, 8))
    shuffled = [datagrams[0], *(datagrams[index] for index in order for _ in range(1 + (index % 7 == 0)))]
    assert frame_numbers(shuffled, frames) == list(range(FRAMES))


def test_any_one_lost_packet_costs_only_the_frames_up_to_the_next_key_frame(video):
    frames, datagrams = video
    for lost in range(1, len(datagrams)):
        hit = sum(datagram[1] >> 7 for datagram in datagrams[:lost])  # the marker ends a frame
        needed = {number for number in range(FRAMES) if number < hit or number // KEY_EVERY > hit // KEY_EVERY}
        assert needed <= set(frame_numbers(datagrams[:lost] + datagrams[lost + 1 :], frames)), lost


def test_a_sender_that_starts_again_is_followed(video):
    frames, datagrams = video
    again = [datagram[:8] + b"ssrc" + datagram[12:] for datagram in datagrams]
    assert frame_numbers(datagrams + again, frames) == 2 * list(range(FRAMES))


def test_aac_in_latm_gives_the_tone_that_was_sent():
    options = ["-c:a", "aac", "-b:a", "90k", "-rtpflags", "latm", "-payload_type", 97]
    sounds = received(captured("-f", "lavfi", "-i", "sine=440:sample_rate=16000:duration=1", *options))
    samples = np.concatenate([sound.samples for sound in sounds])
    assert {sound.rate for sound in sounds} == {16000} and len(samples) >= 16000
    assert np.abs(np.fft.rfft(samples[:16000])).argmax() == 440


def test_padding_extensions_and_contributing_sources_are_not_payload():
    header = struct.pack(">BBHII", 0xB1, 0x80 | 96, 7, 9, 5) + b"csrc" + b"\xbe\xde\0\1" + b"more"
    assert parse_rtp(header + b"data\0\0\3", 96) == (5, 7, 9, True, b"data")
    assert parse_rtp(header + b"\0\0\3", 96) is parse_rtp(header + b"data\0\0\3", 97) is None


def test_noise_in_place_of_payloads_raises_nothing_and_is_bounded(video):
    chance, (_, datagrams) = random.Random(2), video
    noise = [struct.pack(">BBHII", 0x80, chance.choice([96, 97, 224, 225]), n, n // 3, 1) for n in range(3000)]
    noise = [header + chance.randbytes(chance.randrange(1, 40)) for header in noise]
    endless = [
        struct.pack(">BBHII", 0x80, 96, n, 0, 2) + bytes([28, 5 | 0x80 * (n == 0)]) + b"\x80" * 60000 for n in range(99)
    ]

    pictures = [item for item in received(noise + endless + datagrams) if isinstance(item, EncodedPicture)]
    assert max(len(picture.data) for picture in pictures) < 100_000 and len(pictures) >= FRAMES
