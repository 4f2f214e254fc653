"""Finds people without a model: by background subtraction, by a chroma key, or as a body shape under each head."""

from dataclasses import dataclass, field, replace

import cv2

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.background import BackgroundSubtractor
from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.chroma_key import chroma_key
from nreal_observer.bridge.matte.empty_scene_cache import EmptySceneCache
from nreal_observer.bridge.matte.foreground import Foreground, coverage, union
from nreal_observer.bridge.matte.full_size import are_masks_empty
from nreal_observer.bridge.matte.people import MIN_PERSON_PX, PersonMask, find_people
from nreal_observer.bridge.matte.status import MatteStatus
from nreal_observer.bridge.matte.temporal_filter import TemporalFilter
from nreal_observer.bridge.matte.view import MatteView, shrink
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.base.arrays import Image

KEEP_STILL = "Put the camera on a tripod, and the true outline is learned by itself."
STEP_ASIDE = "Have the wearer step a metre aside for a moment, so that the room behind them is learned."
NO_SCREEN = "No green or blue screen is in view. Light it evenly, or set its color under [matte]."


@dataclass(frozen=True)
class Search:
    """One picture in which people are to be found, and what is known of it."""

    rgb: Image
    t_ns: int
    view: MatteView
    floor: float
    wanted: Rectangle | None
    bodies: list[BodyShape]  # of all the wearers
    unfound: list[BodyShape]  # of those whom the model has not found
    explained: list[Image] = field(default_factory=list)  # masks round the people whom it has found


class ForegroundMatte:
    """Gets a foreground mask, splits it into people, and smooths them over time.

    When there is no foreground mask, it guesses a body shape under each head pose.
    """

    def __init__(self, style: MatteStyle, background: BackgroundSubtractor) -> None:
        self.status = MatteStatus("off" if style.chosen == "off" else "body")
        self.subtracts_background = style.chosen in ("auto", "background", "model")
        self._style = style
        self._background = background
        self._temporal_filter = TemporalFilter()
        self._empty_scene: EmptySceneCache | None = None
        # Its time, the picture's shape, and the people.
        self._last_found: tuple[int, tuple[int, ...], list[PersonMask]] | None = None

    def is_learning_due(self, t_ns: int) -> bool:
        return self.subtracts_background and self._background.is_update_due(t_ns)

    def find(self, search: Search, reuse_ns: int) -> tuple[list[PersonMask], Foreground | None]:
        """Returns the people whom the model has not found, and the picture's foreground if that was worked out.

        A result that is younger than `reuse_ns` is used again.
        """
        rgb, t_ns = search.rgb, search.t_ns
        if self._empty_scene and not self._must_search(t_ns) and self._empty_scene.is_unchanged(rgb):
            return [], None
        found_ns, shape, people = self._last_found or (0, (), [])
        if shape == rgb.shape and 0 <= t_ns - found_ns < reuse_ns:
            return people, None
        self._empty_scene = self._last_found = None
        foreground = self._foreground(search)
        return self._find_people(search, foreground), foreground

    def _find_people(self, search: Search, foreground: Foreground | None) -> list[PersonMask]:
        style, view, t_ns, rgb = self._style, search.view, search.t_ns, search.rgb
        if foreground:
            mattes = self._temporal_filter.mattes
            previous = union(view, [matte for matte in mattes if matte.shape == foreground.mask.shape])
            masks, scale = (foreground.mask, foreground.unknown, previous), previous.shape[1] / rgb.shape[1]
            if search.wanted and not self._must_search(t_ns) and are_masks_empty(masks, search.wanted, scale):
                return []
            rest = replace(foreground, mask=foreground.mask & ~union(view, search.explained))
            people = find_people(rest, search.unfound, view, search.floor, previous)
        else:
            shapes = [] if style.chosen == "background" else search.unfound
            people = [PersonMask(body.feathered, body.centre, has_head=True) for body in shapes if body.feathered.any()]
        if self.subtracts_background:
            self._background.update(t_ns, view, search.bodies, [*search.explained, *(one.matte for one in people)])
        self._temporal_filter.forget(search.explained)
        people = self._temporal_filter.smooth(people, foreground.picture if foreground else None, t_ns, style.smoothing)
        self.status = self._status(foreground, search.unfound, len(people))
        if foreground:
            self._last_found = (t_ns, rgb.shape, people)
            if not people and foreground.unknown is None and cv2.countNonZero(foreground.mask) < MIN_PERSON_PX:
                self._empty_scene = EmptySceneCache(rgb)
        return people

    def _must_search(self, t_ns: int) -> bool:
        """Tells whether this picture must be searched even if nobody is near the content."""
        return not self.subtracts_background or self._background.is_update_due(t_ns)

    def _foreground(self, search: Search) -> Foreground | None:
        style = self._style
        if style.chosen == "chroma":
            return chroma_key(shrink(search.rgb), style.key_rgb, style.sensitivity)
        if not self.subtracts_background or self._background.is_settling(search.t_ns):
            return None
        return self._background.subtract(shrink(search.rgb), search.t_ns, search.view, search.bodies, style.sensitivity)

    def _status(self, foreground: Foreground | None, bodies: list[BodyShape], count: int) -> MatteStatus:
        if not self.subtracts_background:
            if foreground:
                return MatteStatus("chroma", "", count)
            return MatteStatus("body", NO_SCREEN if self._style.chosen == "chroma" else "", count)
        if not foreground:
            return MatteStatus("off" if self._style.chosen == "background" else "body", KEEP_STILL, count)
        unknown = foreground.unknown
        if unknown is not None and any(coverage(body.silhouette, unknown) > 0.3 for body in bodies):
            return MatteStatus("body", STEP_ASIDE, count)
        return MatteStatus("background", "", count)
