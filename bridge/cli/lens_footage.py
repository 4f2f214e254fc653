"""Feeds the photos and videos named on a command line to a lens calibration."""

import glob
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.lens_fit.session import LensSession
from nreal_observer.calibration.markers.board import Board
from nreal_observer.devices.media.video_file import VideoFile

PHOTOS = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".heic", ".heif", ".hif"}
VIDEOS = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts"}
MAX_PHOTO_PIXELS = 130_000_000
FRAMES_EXAMINED = 150  # in each video, spread over its length
ASSUMED_SECONDS = 30.0  # the length of a video that does not state one
LONGEST_PERIOD_NS = 500 * MILLISECOND
TRANSPOSE_TO_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
QUARTER_TURNS, INVERSE_ORIENTATION = (5, 6, 7, 8), {6: 8, 8: 6}  # the other orientations undo themselves

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

Size = tuple[int, int]


def expand_paths(arguments: Iterable[str]) -> list[Path]:
    """Returns the files that the arguments name.

    It lists folders, and expands wildcards, which Windows leaves to us.
    """
    files: list[Path] = []
    for argument in arguments:
        matches = [argument] if os.path.lexists(argument) else sorted(glob.glob(argument))  # noqa: PTH207
        if not matches:
            raise UserError(f"{argument}: there is no such file. Check the path.")
        for path in map(Path, matches):
            files += _pictures_in(path) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def collect_views(files: list[Path], board: Board | None, warn: Callable[[str], None]) -> LensSession:
    """Finds the board in the files, and returns the session for the picture size that has the most views.

    Pictures of different sizes may be different crops, so they cannot share a lens.
    """
    sessions: defaultdict[Size, LensSession] = defaultdict(lambda: LensSession(board, period_ns=0))
    sources: defaultdict[Size, list[str]] = defaultdict(list)
    errors: list[UserError] = []
    unused: dict[str, list[str]] = {"missing": [], "mirrored": []}
    orientation_of_size = _commonest_orientations([path for path in files if path.suffix.lower() in PHOTOS])
    for path in files:
        try:
            if path.suffix.lower() in PHOTOS:
                gray = _read_photo(path, orientation_of_size)
                size = (gray.shape[1], gray.shape[0])
                outcome = sessions[size].add_photo(gray, path.name)
                unused.get(outcome, sources[size]).append(path.name)
            else:
                for size in _add_video(path, sessions, warn):
                    sources[size].append(path.name)
        except UserError as error:
            errors.append(error)
    if not sessions:
        raise errors[0]
    for skipped in errors:
        warn(str(skipped))
    best = max(sessions, key=lambda size: (sessions[size].views, len(sources[size])))
    for outcome, complaint in (("missing", "The board was not found in"), ("mirrored", "Left out as mirrored:")):
        if unused[outcome] and sessions[best].views:
            warn(f"{complaint} {short_list(unused[outcome])}.")
    for size, names in sources.items():
        if size != best and names:
            warn(f"Left out {short_list(names)}: the size is {size[0]}x{size[1]}, and the others' {best[0]}x{best[1]}.")
    return sessions[best]


def short_list(names: list[str]) -> str:
    """Joins the first five names for a message, and counts the rest."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _pictures_in(folder: Path) -> list[Path]:
    try:
        visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise UserError(f"{folder}: cannot be read ({os_reason(error)}). Check the path.") from None
    for kind in (PHOTOS, VIDEOS):  # not both, as a phone saves a clip with another crop beside each live photo
        if files := [path for path in visible if path.suffix.lower() in kind]:
            return files
    raise UserError(f"{folder}: holds no photos or videos. Name the folder that they are in.")


def _add_video(path: Path, sessions: dict[Size, LensSession], warn: Callable[[str], None]) -> set[Size]:
    """Adds frames of a video to the sessions, and returns the sizes that they had."""
    sizes = set()
    with closing(VideoFile(path)) as video:
        length_ns = SECOND * (video.frame_count / float(video.rate) if video.frame_count else ASSUMED_SECONDS)
        period_ns, due_ns = min(length_ns / FRAMES_EXAMINED, LONGEST_PERIOD_NS), 0.0
        for picture in video.pictures():
            if picture.t_ns >= due_ns:
                due_ns += period_ns
                sizes.add(size := (picture.rgb.shape[1], picture.rgb.shape[0]))
                sessions[size].add(picture.rgb, picture.t_ns)
    if video.damage_warning:
        warn(video.damage_warning)
    return sizes


def _commonest_orientations(photos: list[Path]) -> dict[Size, int]:
    """Returns the commonest EXIF orientation of the photos of each stored size.

    A lens turns with the camera, so every photo is given that one orientation, whichever way up it was taken.
    """
    orientations: defaultdict[Size, Counter[int]] = defaultdict(Counter)
    for path in photos:
        try:
            with _open_photo(path) as image:
                applied = _applied_orientation(image)
                size = (image.height, image.width) if applied in QUARTER_TURNS else image.size
                orientations[size][applied or image.getexif().get(ExifTags.Base.Orientation, 1)] += 1
        except UserError:
            continue  # the error is reported later, when the photo's pixels are read
    return {size: counts.most_common(1)[0][0] for size, counts in orientations.items()}


def _applied_orientation(image: Image.Image) -> int:
    """Returns the orientation that the decoder has applied, as HEIC's does, or 0 if it has applied none."""
    return int(image.info.get("original_orientation") or 0)


def _read_photo(path: Path, orientation_of_size: dict[Size, int]) -> np.ndarray:
    """Reads a photo in grey, turned by the common orientation of its size and not by its own."""
    with _open_photo(path) as image:
        if image.mode.startswith(("I", "F")):  # more than eight bits, which `convert` would clip
            deep = np.asarray(image, np.float32)
            gray = Image.fromarray((deep * (255 / max(float(deep.max()), 1e-6))).astype(np.uint8))
        else:
            gray = image.convert("L")
        is_upright = image.format == "TIFF"  # Pillow turns these as it loads them
        applied = _applied_orientation(image)
    if applied in TRANSPOSE_TO_UPRIGHT:
        gray = gray.transpose(TRANSPOSE_TO_UPRIGHT[INVERSE_ORIENTATION.get(applied, applied)])
    transpose = TRANSPOSE_TO_UPRIGHT.get(orientation_of_size.get(gray.size, 1))
    return np.asarray(gray if transpose is None or is_upright else gray.transpose(transpose))


@contextmanager
def _open_photo(path: Path) -> Iterator[Image.Image]:
    too_large = UserError(f"{path}: has over {MAX_PHOTO_PIXELS // 10**6} million pixels. Take smaller photos.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise UserError(f"{path}: cannot be read ({os_reason(error)}). Check the path.") from None
        raise UserError(f"{path}: is not a photo, or is damaged. Check that it opens elsewhere.") from None
