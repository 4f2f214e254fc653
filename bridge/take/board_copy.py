"""Writes the anchor into a take, as a board file that reads back the same."""

from pathlib import Path

from nreal_observer.calibration.board import Anchor, CharucoBoard, MarkerBoard
from nreal_observer.calibration.tracking.map_file import write_board


def copy_board(anchor: Anchor, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".part")
    write_board(draft, MarkerBoard(anchor.dictionary, {}))  # which names the dictionary, and writes it if need be
    lines = [line for line in draft.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    if isinstance(anchor, CharucoBoard):
        lines += [
            "",
            "[charuco]",
            *(f"{key} = {getattr(anchor, key)}" for key in ("columns", "rows", "square", "marker")),
        ]
    else:
        for marker, corners in anchor.corners.items():
            lines += ["", "[[marker]]", f"id = {marker}", f"corners = {corners.round(7).tolist()}"]
            lines += ["loose = true"] if marker in anchor.loose else []
    draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
    draft.replace(path)
