"""The scene file's [matte] table."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.user_files import convert_table

Method = Literal["auto", "background", "chroma", "model", "body", "off"]
KeyColor = Annotated[str, Meta(pattern=r"\A#([0-9a-fA-F]{3}){1,2}\Z", description='a colour such as "#00b140"')]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
MIN_KEY_SATURATION = 0.25


class MatteStyle(Struct, frozen=True):
    method: Annotated[Method, Meta(description='"auto", "background", "chroma", "model", "body" or "off"')] = "auto"
    color: KeyColor | None = None
    # Once read: a hub id, or the full path of a folder or file.
    model: Annotated[str, Meta(min_length=1, description="a hub id, a folder or an .onnx file")] | None = None
    sensitivity: Share = 0.5
    smoothing: Annotated[float, Meta(ge=0, le=2, description="a number of seconds from 0 to 2")] = 0.1

    @property
    def chosen(self) -> Method:
        """Naming a model or a key colour is enough to choose it."""
        if self.method != "auto":
            return self.method
        return "model" if self.model else "chroma" if self.color else "auto"

    @property
    def key_rgb(self) -> tuple[int, ...] | None:
        if self.color is None:
            return None
        digits = self.color[1:]
        return tuple(bytes.fromhex(digits if len(digits) == 6 else "".join(2 * digit for digit in digits)))


def read_matte(table: object, folder: Path) -> MatteStyle:
    """`folder` is the scene file's, from which a model's path starts."""
    style = convert_table(table, MatteStyle)
    if style.key_rgb and max(style.key_rgb) - min(style.key_rgb) <= MIN_KEY_SATURATION * max(style.key_rgb):
        raise UserError(f"'color' {style.color} is too grey to key on. Give the screen's colour, or leave it out.")
    if style.chosen != "model":
        return style
    if style.model is None:
        raise UserError("method \"model\" needs 'model': a hub id, a folder or an .onnx file.")
    if not style.model.isprintable():
        raise UserError(
            f"model {style.model!r} holds control characters. Write Windows paths with / or in 'single quotes'."
        )
    # os.path's versions, which do not raise for an unknown ~user or an overlong name.
    path = (folder / os.path.expanduser(style.model.replace("\\", "/"))).absolute()  # noqa: PTH111
    if os.path.exists(path):  # noqa: PTH110
        return structs.replace(style, model=str(path))
    if not is_hub_id(style.model):
        raise UserError(f"model '{style.model}' was not found at {path}, and is no hub id such as \"owner/name\".")
    return style


def is_hub_id(model: str) -> bool:
    return bool(HUB_ID.fullmatch(model)) and not model.lower().endswith(".onnx")
