"""Finds a font on this system for each character of a text."""

import os
import sys
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

from PIL import ImageFont

SIZE = 44  # pixels
LIKELIEST_COUNT = 8
NO_CHARACTER = "\U0010fffe"
LEFT_TO_RIGHT_MARK, RIGHT_TO_LEFT_MARK = "\u200e", "\u200f"
# Fonts that cover many scripts, by the start of their file names on Linux, Windows and macOS.
LIKELY_FONTS = (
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
STYLED_WORDS = ("bold", "italic", "oblique", "light", "thin", "black", "condensed", "mono", "serif")
BLANK_FONTS = ("lastresort", "adobeblank")  # they claim every character

Font = ImageFont.FreeTypeFont


def font_runs(text: str) -> list[tuple[str, Font]]:
    """Splits one line of text into runs of one font each, in their order from left to right."""
    fonts: list[Font] = []
    for letter in text:
        is_neutral = unicodedata.category(letter)[0] in "MZC"
        fonts.append(fonts[-1] if fonts and is_neutral else font_for(letter) or _built_in())
    for font in dict.fromkeys(fonts):  # a single font keeps the style even
        if all(own is font or _has_glyph(font, letter) for letter, own in zip(text, fonts, strict=True)):
            return [(text, font)]
    directions = [kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")]
    if set(directions) <= {"L"}:
        return _runs(text, fonts)
    # Pillow applies Unicode's bidirectional algorithm only within a run, so one font draws as much as it can.
    candidates = [*dict.fromkeys(fonts), *filter(None, map(_open, _ranked_files("any")[:LIKELIEST_COUNT]))]
    widest = max(candidates, key=lambda font: sum(_has_glyph(font, letter) for letter in set(text)))
    fonts = [widest if letter == " " or _has_glyph(widest, letter) else fonts[at] for at, letter in enumerate(text)]
    if directions[0] == "L":
        return _runs(text, fonts, LEFT_TO_RIGHT_MARK)
    return _runs(text, fonts, RIGHT_TO_LEFT_MARK)[::-1]


def _runs(text: str, fonts: list[Font], mark: str = "") -> list[tuple[str, Font]]:
    """Groups letters by font. `mark` gives each run its line's direction, but only Raqm's layout hides it."""
    return [
        (mark * (font.layout_engine == ImageFont.Layout.RAQM) + "".join(letter for letter, _ in group), font)
        for font, group in groupby(zip(text, fonts, strict=True), key=lambda pair: pair[1])
    ]


def missing_letters(text: str) -> str:
    """Returns the letters and digits of a text that no installed font has."""
    return "".join(letter for letter in dict.fromkeys(text) if letter.isalnum() and font_for(letter) is None)


@lru_cache(maxsize=8192)
def font_for(letter: str) -> Font | None:
    """Returns the best font that has a character, or None if no font has it."""
    if letter.isascii():
        return _built_in()
    script = unicodedata.name(letter, "?").split()[0].lower()
    # Once a search of every font has failed, the letter's neighbours in Unicode try only the likeliest fonts.
    block = (script, ord(letter) >> 7)
    for path in _ranked_files(script)[: LIKELIEST_COUNT if block in _not_found else None]:
        if (font := _open(path)) and _has_glyph(font, letter):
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
def _open(path: Path) -> Font | None:
    try:
        return ImageFont.truetype(path, SIZE)
    except (OSError, ValueError):  # as for a colour emoji font, which has fixed sizes
        return None


def _has_glyph(font: Font, letter: str) -> bool:
    """Tells whether a font has a letter. Pillow cannot say, but a font draws the same box for every letter it lacks."""
    try:
        plain = _unshaped(font)
        return bytes(plain.getmask(letter)) != bytes(plain.getmask(NO_CHARACTER))
    except OSError:
        return False


@lru_cache(maxsize=32)
def _unshaped(font: Font) -> Font:
    return font.font_variant(size=16, layout_engine=ImageFont.Layout.BASIC)


@cache
def _ranked_files(script: str) -> list[Path]:
    """Returns the installed font files, with the likeliest for a script first."""

    def rank(path: Path) -> tuple[object, ...]:
        name = path.name.lower()
        likely = next((index for index, start in enumerate(LIKELY_FONTS) if name.startswith(start)), len(LIKELY_FONTS))
        return (
            any(word in name for word in STYLED_WORDS),
            f"sans{script}-" not in name,
            likely,
            script not in name,
            name,
        )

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
