"""How an object looks at one moment, by its style and the rules that hold then. Nothing here remembers a picture."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from nreal_observer.bridge.render.clips import Clip, Playing
from nreal_observer.bridge.scene_objects import FIELD_IN_LABEL
from nreal_observer.bridge.scene_styles import ObjectStyle, Rule, Scale
from nreal_observer.bridge.studio.cues import Moment
from nreal_observer.devices.sharing.values import FIXED_FIELDS, Value, decode_fields

CROSSFADE = 0.15  # seconds
NO_CLIP = "none"


@dataclass
class Appearance:
    color: str | None
    opacity: float
    visible: bool
    label: str | None
    scales: list[Scale] = field(default_factory=list)
    playing: tuple[Playing, ...] = ()


class Behaviour:
    """A style, with the clips that it names looked up."""

    def __init__(self, style: ObjectStyle, clips: Sequence[Clip]) -> None:
        self._style = style
        named = [name for name in (style.clip, *(rule.clip for rule in style.when)) if name is not None]
        self._clips = {name: _find(clips, name) for name in named}
        self.unknown_clips = [name for name, clip in self._clips.items() if not clip and str(name).lower() != NO_CLIP]
        self._usual = [clip] if style.clip is not None and (clip := self._clips[style.clip]) else []
        if style.clip is None:
            # Blender writes a clip for each thing that moves, and one for each of a character's actions.
            moved: set[object] = set()
            for clip in clips:
                if clip not in self._clips.values() and moved.isdisjoint(clip.targets):
                    self._usual.append(clip)
                    moved |= clip.targets

    def at(self, moment: Moment | None, flags: int | None) -> Appearance:
        style, age = self._style, moment.age if moment else 0.0
        look = Appearance(style.color, style.opacity, style.visible, style.label)
        look.playing = tuple(self._playing(clip, age, style.play, math.inf) for clip in self._usual)
        data = moment.data if moment else b""
        values = decode_fields(style.fields, data).values if data else []
        look.color = _color(_value(values, style.color_from)) or look.color
        if isinstance(scale := _value(values, style.scale_from), int | float | tuple):
            look.scales.append((scale[0], scale[1], scale[2]) if isinstance(scale, tuple) else scale)

        ages = [(self._held_for(rule, moment, flags, values), rule) for rule in style.when if moment]
        holding = [(held, rule) for held, rule in ages if held is not None and held < (rule.seconds or math.inf)]
        rule_scale = None
        for held, rule in sorted(holding, key=lambda pair: -pair[0]):  # so that the latest has the last word
            for name in ("color", "opacity", "visible", "label"):
                if (value := getattr(rule, name)) is not None:
                    setattr(look, name, value)
            rule_scale = rule.scale or rule_scale
            if rule.clip is not None and rule.clip not in self.unknown_clips:
                look.playing += (self._started(rule, held, age),)
        look.scales += [rule_scale] if rule_scale else []
        look.playing = tuple(playing for playing in look.playing if playing.weight > 0)
        look.label = look.label and FIELD_IN_LABEL.sub(lambda found: _text(_value(values, int(found[1]))), look.label)
        return look

    def _held_for(self, rule: Rule, moment: Moment, flags: int | None, values: list[Value]) -> float | None:
        if rule.rpc:
            return moment.since_call(rule.rpc)
        if isinstance(rule.flag, int):
            holds = flags is not None and bool(flags >> rule.flag & 1) == (rule.equals is None or bool(rule.equals))
            return moment.since_flag_changed(rule.flag) if holds else None
        if not isinstance(rule.value, int) or not _matches(rule, _value(values, rule.value)):
            return None
        start, end = (sum(map(_size, self._style.fields[:count], values)) for count in (rule.value - 1, rule.value))
        return moment.since_bytes_changed(slice(start, end))

    def _started(self, rule: Rule, held: float, age: float) -> Playing:
        assert rule.clip is not None
        play = rule.play or ("once" if rule.rpc else "loop")
        if play == "loop" and (rule.above is not None or rule.below is not None):
            return self._playing(self._clips[rule.clip], age, play, math.inf)  # its value may change all the time
        playing = self._playing(self._clips[rule.clip], held, play, (rule.seconds or math.inf) - held)
        return playing._replace(weight=min(playing.weight, held / CROSSFADE))

    def _playing(self, clip: Clip | None, held: float, play: str, left: float) -> Playing:
        length, seconds = clip.seconds if clip else 0.0, held * self._style.speed
        if play == "once" and clip:
            left = min(left, length / self._style.speed + CROSSFADE - held)
        seconds = seconds % length if play == "loop" and length else min(seconds, length)
        return Playing(clip, seconds, min(left / CROSSFADE, 1.0))


def _find(clips: Sequence[Clip], name: str | int) -> Clip | None:
    if isinstance(name, int):
        return clips[name - 1] if 1 <= name <= len(clips) else None
    alike = [clip for clip in clips if name.lower() in (clip.name.lower(), clip.name.lower().rpartition("|")[2])]
    return next((clip for clip in clips if clip.name == name), alike[0] if alike else None)


def _value(values: list[Value], number: str | int | None) -> Value:
    return values[number - 1] if isinstance(number, int) and 1 <= number <= len(values) else None


def _size(kind: str, value: Value) -> int:
    """A field's bytes."""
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


def _color(value: Value) -> str | None:
    """From Unity's red, green and blue from 0 to 1, or from text."""
    if isinstance(value, tuple) and all(map(math.isfinite, value)):
        return "#" + bytes(round(255 * min(max(level, 0), 1)) for level in value[:3]).hex()
    found = (
        re.fullmatch(r"#?([0-9a-f]{6}|[0-9a-f]{3})([0-9a-f]{2})?", value.lower()) if isinstance(value, str) else None
    )
    return found and f"#{found[1]}"


def _text(value: Value) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{round(value, 2):g}" if isinstance(value, float) else str(value)
