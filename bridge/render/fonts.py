"""Finds a font on this system for each character of a text."""

import os
import sys
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

from nreal_observer.bridge.render.directions import left_to_right

SIZE = 44  # pixels
FEW = 8
NO_CHARACTER = "\U0010fffe"
# Fonts that cover much, by the start of their file names on Linux, Windows and macOS.
LIKELY = (
    "notosans-",
    "dejavusans.",
    "segoeui.",
    "arial.",
    "arial unicode",
    "notosanscjk",
    "msyh",
    "yugoth",
    "malgun",
    "nirmala",
    "leelaw",
    "seguisym",
    "pingfang",
    "hiragino",
    "applesdgothic",
    "wqy",
    "droidsansfallback",
)
ODD = ("bold", "italic", "oblique", "light", "thin", "black", "condensed", "mono", "serif")
BLANK_FONTS = ("lastresort", "adobeblank")  # they claim every character

Font = ImageFont.FreeTypeFont


def runs_of(text: str) -> list[tuple[str, Font]]:
    """One line in stretches of one font each, from left to right."""
    fonts: list[Font] = []
    for letter in text:
        is_neutral = unicodedata.category(letter)[0] in "MZC"
        fonts.append(fonts[-1] if fonts and is_neutral else font_for(letter) or _built_in())
    # One font for all of it keeps its style even, and lets Pillow order mixed directions.
    for font in dict.fromkeys(fonts):
        if all(own is font or _has(font, letter) for letter, own in zip(text, fonts, strict=True)):
            return [(text, font)]
    return left_to_right(text, fonts)


def missing_from(text: str) -> str:
    return "".join(letter for letter in dict.fromkeys(text) if letter.isalnum() and font_for(letter) is None)


@lru_cache(maxsize=8192)
def font_for(letter: str) -> Font | None:
    if letter.isascii():
        return _built_in()
    script = unicodedata.name(letter, "?").split()[0].lower()
    # Once a search of every font has failed, the letter's neighbours try only the likeliest.
    block = (script, ord(letter) >> 7)
    for path in _files_for(script)[: FEW if block in _not_found else None]:
        if (font := _opened(path)) and _has(font, letter):
            return font
    _not_found.add(block)
    return None


_not_found: set[tuple[str, int]] = set()


@cache
def _built_in() -> Font:
    font = ImageFont.load_default(SIZE)
    assert isinstance(font, Font)
    return font


@lru_cache(maxsize=32)
def _opened(path: Path) -> Font | None:
    try:
        return ImageFont.truetype(path, SIZE)
    except (OSError, ValueError):  # as for a colour emoji font, which has fixed sizes
        return None


def _has(font: Font, letter: str) -> bool:
    """A font draws the same box for all that it lacks."""
    try:
        plain = _unshaped(font)
        return bytes(plain.getmask(letter)) != bytes(plain.getmask(NO_CHARACTER))
    except OSError:
        return False


@lru_cache(maxsize=32)
def _unshaped(font: Font) -> Font:
    return font.font_variant(size=16, layout_engine=ImageFont.Layout.BASIC)


@cache
def _files_for(script: str) -> list[Path]:
    def rank(path: Path) -> tuple[object, ...]:
        name = path.name.lower()
        likely = next((index for index, start in enumerate(LIKELY) if name.startswith(start)), len(LIKELY))
        return any(word in name for word in ODD), f"sans{script}-" not in name, likely, script not in name, name

    return sorted(_font_files(), key=rank)


@cache
def _font_files() -> list[Path]:
    folders = {
        "win32": [r"%WINDIR%\Fonts", r"%LOCALAPPDATA%\Microsoft\Windows\Fonts"],
        "darwin": ["/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"],
    }.get(sys.platform, ["/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"])
    return [
        Path(root, name)
        for folder in folders
        for root, _, names in os.walk(os.path.expanduser(os.path.expandvars(folder)))  # noqa: PTH111
        for name in names
        if name.lower().endswith((".ttf", ".otf", ".ttc")) and not name.lower().startswith(BLANK_FONTS)
    ]
