"""Chooses what is heard in a render: the microphone, the apps' own sound and the music."""

from collections.abc import Iterator
from pathlib import Path

from nreal_observer.bridge.encoding.sound_selection import select_sounds
from nreal_observer.bridge.offline.mixdown import MixInput, mix_down
from nreal_observer.bridge.offline.music import MusicFile
from nreal_observer.bridge.offline.timeline import CLIP, RenderTimeline
from nreal_observer.bridge.take.edit import SoundEdit
from nreal_observer.devices.media.frames import Sound


class Soundtrack:
    """The sound of a render, from its first frame to the end of its last. If all is muted, there is none."""

    def __init__(self, timeline: RenderTimeline, edit: SoundEdit) -> None:
        start_ns, seconds = timeline.frame_times_ns[0], float(len(timeline.frame_times_ns) / timeline.rate)
        inputs = _microphone(timeline, edit.microphone_level)
        inputs += [MixInput(timeline.app_sounds(one), edit.app_level, True) for one in timeline.apps_with_sound()]
        if edit.music:
            music = MusicFile(Path(edit.music))
            inputs.append(MixInput(music.sounds(start_ns), edit.music_level, music.is_stereo))
        audible = [one for one in inputs if one.level > 0]
        self.has_sound = bool(audible)
        self.is_stereo = any(one.is_stereo for one in audible)
        self._sounds = mix_down(audible, start_ns, seconds, fade_in_s=edit.fade_in_s, fade_out_s=edit.fade_out_s)
        self._upcoming = next(self._sounds, None) if audible else None

    def sounds_before(self, t_ns: float) -> Iterator[Sound]:
        """Yields the pieces that start before this time, and have not been yielded yet."""
        while self._upcoming and self._upcoming.t_ns < t_ns:
            yield self._upcoming
            self._upcoming = next(self._sounds, None)


def _microphone(timeline: RenderTimeline, level: float) -> list[MixInput]:
    """Returns the sound of a --clip, or else at each moment that of the first camera that has any."""
    clips = {number: clip for number, clip in sorted(timeline.clips.items()) if clip.has_sound}
    heard = [clips[CLIP]] if CLIP in clips else list(clips.values())
    if not heard:
        return []
    sounds = heard[0].sounds() if len(heard) == 1 else select_sounds([clip.sounds() for clip in heard])
    return [MixInput(sounds, level, any(clip.is_stereo for clip in heard))]
