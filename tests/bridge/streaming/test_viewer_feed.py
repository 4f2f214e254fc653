"""The viewers' feed, decoded by FFmpeg."""

import io
import queue
from collections import deque
from contextlib import closing

import av
import numpy as np
import pytest

from nreal_observer.bridge.streaming import viewer_feed
from nreal_observer.bridge.streaming.feed_encoder import FeedEncoder
from nreal_observer.bridge.streaming.viewer_feed import ViewerFeed
from nreal_observer.devices.media.frames import CameraFrame, Sound
from support.browser import number_of
from support.programme import FPS, PERIOD_NS, SAMPLES, picture, tone

START_NS = 77 * 10**9


def frame(number, size=(320, 180), period_ns=PERIOD_NS):
    return CameraFrame(picture(number, size), START_NS + number * period_ns)


def encode(frames, sounds=()):
    sounds = deque(sounds)
    with closing(FeedEncoder(frames[0])) as encoder:
        return [fragment for each in frames for fragment in encoder.encode(each, sounds)]


def played(fragments):
    return av.open(io.BytesIO(fragments[0].header + b"".join(each.data for each in fragments)))


def test_a_viewer_can_join_each_second_and_every_picture_keeps_its_time_with_no_gap():
    numbers = [number for number in range(4 * FPS) if number % 7 != 3 and not 45 < number < 52]
    fragments = encode([frame(number) for number in numbers])
    starts = [index for index, each in enumerate(fragments) if each.header]
    assert len(starts) == 4
    for second, start in enumerate(starts):
        with played(fragments[start:]) as video:
            packets = [packet for packet in video.demux(video=0) if packet.size]
            frames = [each for packet in packets for each in packet.decode()]
        seen = [number_of(each.to_ndarray(format="rgb24")) for each in frames]
        assert seen == numbers[numbers.index(second * FPS) :][: len(seen)]
        assert seen[-1] >= numbers[-1] - 0.45 * FPS
        assert [each.time for each in frames] == pytest.approx([number / FPS for number in seen], abs=0.001)
        assert [each.pts + each.duration for each in packets[:-1]] == [each.pts for each in packets[1:]]


def test_a_sound_is_heard_with_its_picture():
    beep = [Sound(tone(n) if n >= 30 else np.zeros(SAMPLES, np.int16), 48_000, frame(n).t_ns) for n in range(-9, 45)]
    with played(encode([frame(number) for number in range(45)], beep)) as video:
        heard = [(each.time, each.to_ndarray()[0]) for each in video.decode(audio=0)]
    start_s, samples = next((time, samples) for time, samples in heard if samples.max() > 0.1)
    assert start_s + np.argmax(samples > 0.1) / 48_000 == pytest.approx(30 / FPS, abs=0.025)


def test_a_fast_camera_is_thinned_to_30_pictures_a_second_and_a_large_one_is_scaled():
    with played(encode([frame(number, period_ns=10**9 // 60) for number in range(120)])) as video:
        times = [each.time for each in video.decode(video=0)]
    assert (len(times) - 1) / (times[-1] - times[0]) == pytest.approx(30, abs=1)
    with played(encode([frame(number * 4, (1440, 2560)) for number in range(5)])) as video:
        assert (video.streams.video[0].width, video.streams.video[0].height) in [(540, 960), (720, 1280)]


def test_it_encodes_only_on_request_and_starts_again_after_a_new_size_a_gap_or_an_error(monkeypatch):
    encoded, warnings = queue.Queue(), []

    class Noting(FeedEncoder):
        def encode(self, frame, sounds):
            encoded.put((number_of(frame.rgb), self))
            if number_of(frame.rgb) == 91:
                raise ValueError("broken")
            return super().encode(frame, sounds)

    monkeypatch.setattr(viewer_feed, "FeedEncoder", Noting)
    monkeypatch.setattr(viewer_feed, "RETRY_S", 0)
    with closing(ViewerFeed(lambda _: None, warnings.append)) as feed:
        feed.offer(frame(0))
        with pytest.raises(queue.Empty):
            encoded.get(timeout=0.1)
        encoders = []
        for each in [frame(1), frame(2), *(frame(number, (180, 320)) for number in (3, 4, 90, 91, 92))]:
            feed.want()
            feed.offer(each)
            number, encoder = encoded.get(timeout=30)
            assert number == number_of(each.rgb)
            encoders.append(encoder)
    assert [encoders.index(each) for each in encoders] == [0, 0, 2, 2, 4, 4, 6]
    assert len(warnings) == 1 and "viewers' feed" in warnings[0]
