"""Works out how an object looks at one moment, from its style and the rules that are active. It keeps no state."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from nreal_observer.bridge.models.clips import Clip, PlayingClip
from nreal_observer.bridge.scene.objects import FIELD_IN_LABEL
from nreal_observer.bridge.scene.styles import ObjectStyle, Rule, Scale
from nreal_observer.bridge.world.object_events import ObjectState
from nreal_observer.devices.sharing.values import FIXED_FIELDS, Value, decode_fields

CROSSFADE = 0.15  # seconds
NO_CLIP = "none"
HEX_COLOR = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})([0-9a-f]{2})?")


@dataclass
class Appearance:
    """An object's colour, size, label and animation at one moment."""

    color: str | None
    opacity: float
    visible: bool
    label: str | None
    scales: list[Scale] = field(default_factory=list)
    playing: tuple[PlayingClip, ...] = ()


class Behaviour:
    """An object's style and its `when` rules, with the clips that they name looked up in the model."""

    def __init__(self, style: ObjectStyle, clips: Sequence[Clip]) -> None:
        self._style = style
        named = [name for name in (style.clip, *(rule.clip for rule in style.when)) if name is not None]
        self._clips = {name: _find_clip(clips, name) for name in named}
        self.unknown_clips = [name for name, clip in self._clips.items() if not clip and str(name).lower() != NO_CLIP]
        self._default_clips = [clip] if style.clip is not None and (clip := self._clips[style.clip]) else []
        if style.clip is None:
            # Blender writes a clip for each thing that moves, and one for each of a character's actions. So by default
            # every clip plays, unless a rule names it or an earlier clip moves the same nodes.
            moved: set[object] = set()
            for clip in clips:
                if clip not in self._clips.values() and moved.isdisjoint(clip.targets):
                    self._default_clips.append(clip)
                    moved |= clip.targets
        has_fields = style.color_from or style.scale_from or FIELD_IN_LABEL.search(style.label or "")
        self.is_constant = not (self._default_clips or style.when or has_fields)

    def at(self, state: ObjectState | None, flags: int | None) -> Appearance:
        """Returns the appearance for an object's state and flags."""
        style = self._style
        appearance = Appearance(style.color, style.opacity, style.visible, style.label)
        if self.is_constant:
            return appearance
        age = state.age if state else 0.0
        appearance.playing = tuple(self._playing(clip, age, style.play, math.inf) for clip in self._default_clips)
        data = state.data if state else b""
        values = decode_fields(style.fields, data).values if data else []
        appearance.color = _parse_color(_field_value(values, style.color_from)) or appearance.color
        if isinstance(scale := _field_value(values, style.scale_from), int | float | tuple):
            appearance.scales.append((scale[0], scale[1], scale[2]) if isinstance(scale, tuple) else scale)

        ages = [(self._active_for(rule, state, flags, values), rule) for rule in style.when if state]
        begun = [(active_s, rule) for active_s, rule in ages if active_s is not None]
        rule_scale = None
        for active_s, rule in sorted(begun, key=lambda pair: -pair[0]):  # so that the rule that began last wins
            if active_s >= (rule.seconds or math.inf):
                continue
            for name in ("color", "opacity", "visible", "label"):
                if (value := getattr(rule, name)) is not None:
                    setattr(appearance, name, value)
            rule_scale = rule.scale or rule_scale
            if rule.clip is not None and rule.clip not in self.unknown_clips:
                appearance.playing += (self._rule_clip(rule, active_s, age),)
        appearance.scales += [rule_scale] if rule_scale else []
        appearance.playing = tuple(playing for playing in appearance.playing if playing.weight > 0)
        appearance.label = appearance.label and FIELD_IN_LABEL.sub(
            lambda found: _format_value(_field_value(values, int(found[1]))), appearance.label
        )
        return appearance

    def _active_for(self, rule: Rule, state: ObjectState, flags: int | None, values: list[Value]) -> float | None:
        """Returns for how many seconds a rule's condition has been true, or None if it is false."""
        if rule.rpc:
            return state.since_call(rule.rpc)
        if isinstance(rule.flag, int):
            holds = flags is not None and bool(flags >> rule.flag & 1) == (rule.equals is None or bool(rule.equals))
            return state.since_flag_changed(rule.flag) if holds else None
        if not isinstance(rule.value, int) or not _matches(rule, _field_value(values, rule.value)):
            return None
        start, end = (
            sum(map(_field_size, self._style.fields[:count], values)) for count in (rule.value - 1, rule.value)
        )
        return state.since_bytes_changed(slice(start, end))

    def _rule_clip(self, rule: Rule, active_s: float, age: float) -> PlayingClip:
        assert rule.clip is not None
        play = rule.play or ("once" if rule.rpc else "loop")
        if play == "loop" and (rule.above is not None or rule.below is not None):
            return self._playing(self._clips[rule.clip], age, play, math.inf)  # its value may change all the time
        playing = self._playing(self._clips[rule.clip], active_s, play, (rule.seconds or math.inf) - active_s)
        return playing._replace(weight=min(playing.weight, active_s / CROSSFADE))

    def _playing(self, clip: Clip | None, active_s: float, play: str, left_s: float) -> PlayingClip:
        """Returns a clip's playback after `active_s`. It fades out as the time that is left, `left_s`, runs out."""
        length, seconds = clip.seconds if clip else 0.0, active_s * self._style.speed
        if play == "once" and clip:
            left_s = min(left_s, length / self._style.speed + CROSSFADE - active_s)
        seconds = seconds % length if play == "loop" and length else min(seconds, length)
        return PlayingClip(clip, seconds, min(left_s / CROSSFADE, 1.0))


def _find_clip(clips: Sequence[Clip], name: str | int) -> Clip | None:
    """Finds a clip by its number from 1, or by its name, with or without Blender's "Armature|" prefix."""
    if isinstance(name, int):
        return clips[name - 1] if 1 <= name <= len(clips) else None
    matches = [clip for clip in clips if name.lower() in (clip.name.lower(), clip.name.lower().rpartition("|")[2])]
    return next((clip for clip in clips if clip.name == name), matches[0] if matches else None)


def _field_value(values: list[Value], number: str | int | None) -> Value:
    return values[number - 1] if isinstance(number, int) and 1 <= number <= len(values) else None


def _field_size(kind: str, value: Value) -> int:
    """Returns how many bytes a field takes in the app's message."""
    if kind != "string":
        return FIXED_FIELDS[kind].size if kind in FIXED_FIELDS else int(kind.removeprefix("skip:"))
    length = len(value.encode()) if isinstance(value, str) else None
    return 1 if length is None else 2 + (length >= 128) + length


def _matches(rule: Rule, value: Value) -> bool:
    if isinstance(value, str):
        return bool(value) if rule.equals is None else value == rule.equals
    if not isinstance(value, int | float) or isinstance(rule.equals, str):
        return False
    if rule.equals is not None:
        return math.isclose(value, rule.equals, rel_tol=1e-6 if isinstance(value, float) else 0)
    if rule.above is None and rule.below is None:
        return bool(value)
    return (rule.above is None or value > rule.above) and (rule.below is None or value < rule.below)


def _parse_color(value: Value) -> str | None:
    """Returns a colour code from Unity's red, green and blue between 0 and 1, or from hexadecimal text."""
    if isinstance(value, tuple) and all(map(math.isfinite, value)):
        return "#" + bytes(round(255 * min(max(level, 0), 1)) for level in value[:3]).hex()
    found = HEX_COLOR.fullmatch(value.lower()) if isinstance(value, str) else None
    return found and f"#{found[1]}"


def _format_value(value: Value) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format_value, value))
    return "" if value is None else f"{round(value, 2):g}" if isinstance(value, float) else str(value)
