"""Reads the scene file's [matte] table."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nreal_observer.bridge.scene.styles import Color, Share
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import convert_table

Method = Literal["auto", "background", "chroma", "model", "body", "off"]

MIN_KEY_SATURATION = 0.25


class MatteStyle(Struct, frozen=True):
    """The [matte] table, which says how people's outlines are found."""

    method: Annotated[Method, Meta(description='"auto", "background", "chroma", "model", "body" or "off"')] = "auto"
    color: Annotated[Color, Meta(description='a colour such as "#00b140"')] | None = None
    # The first release ran an ONNX model of the user's. Its scenes still open, and the matte says what it uses instead.
    model: Annotated[str, Meta(min_length=1, description="a name")] | None = None
    sensitivity: Share = 0.5
    smoothing: Annotated[float, Meta(ge=0, le=2, description="a number of seconds from 0 to 2")] = 0.1

    @property
    def chosen(self) -> Method:
        """The method to use. With "auto", naming a model or a key colour is enough to choose that method."""
        if self.method != "auto":
            return self.method
        return "model" if self.model else "chroma" if self.color else "auto"

    @property
    def uses_models(self) -> bool:
        return self.chosen in ("auto", "model", "chroma")

    @property
    def key_rgb(self) -> tuple[int, ...] | None:
        if self.color is None:
            return None
        digits = self.color[1:]
        return tuple(bytes.fromhex(digits if len(digits) == 6 else "".join(2 * digit for digit in digits)))


def read_matte(table: object) -> MatteStyle:
    """Validates the table."""
    style = convert_table(table, MatteStyle)
    if style.key_rgb and max(style.key_rgb) - min(style.key_rgb) <= MIN_KEY_SATURATION * max(style.key_rgb):
        raise UserError(f"'color' {style.color} is too grey to key on. Give the screen's colour, or leave it out.")
    return style
