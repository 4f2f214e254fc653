"""Chooses what is heard in a render: the microphone, the apps' own sound and the music."""

from collections.abc import Iterator
from pathlib import Path

from nreal_observer.bridge.offline.mixdown import MixInput, mix_down
from nreal_observer.bridge.offline.music import MusicFile
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.take.edit import SoundEdit
from nreal_observer.devices.media.frames import Sound


class Soundtrack:
    """The sound of a render, from its first frame to the end of its last. If all is muted, there is none."""

    def __init__(self, timeline: RenderTimeline, edit: SoundEdit) -> None:
        start_ns, seconds = timeline.frame_times_ns[0], float(len(timeline.frame_times_ns) / timeline.rate)
        inputs = [MixInput(sounds, edit.app_level, is_stereo=True) for sounds in timeline.app_sounds()]
        if microphone := timeline.microphone_sounds():
            inputs.append(MixInput(microphone, edit.microphone_level, timeline.is_microphone_stereo))
        if edit.music:
            music = MusicFile(Path(edit.music))
            inputs.append(MixInput(music.sounds(start_ns), edit.music_level, music.is_stereo))
        audible = [one for one in inputs if one.level > 0]
        self.has_sound = bool(audible)
        self.is_stereo = any(one.is_stereo for one in audible)
        self._sounds = mix_down(audible, start_ns, seconds, fade_in_s=edit.fade_in_s, fade_out_s=edit.fade_out_s)
        self._upcoming = next(self._sounds, None) if audible else None

    def sounds_before(self, t_ns: int) -> Iterator[Sound]:
        """Yields the pieces that start before this time, and have not been yielded yet."""
        while self._upcoming and self._upcoming.t_ns < t_ns:
            yield self._upcoming
            self._upcoming = next(self._sounds, None)
